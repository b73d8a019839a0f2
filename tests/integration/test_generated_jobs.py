"""One generated job of each kind is done rightly. scripts/job_campaign.py runs many more."""

import pytest

import duomind_core as dm
from validation.jobs.generator import KINDS, generate
from validation.jobs.history import recording
from validation.jobs.judge import Judge


@pytest.mark.parametrize("kind", KINDS)
def test_a_generated_job_is_done_rightly(kind, tmp_path):
    job = generate(kind, 0)
    with recording(job.cell) as recorder:
        result = dm.run(job.write(tmp_path))
    assert Judge(job, recorder.history()).faults(result) == []
