"""Where a workcell is recorded."""

from os import PathLike

from duomind_core.runtime.recorder import RunFolder

# A new or empty folder, or True for a new one under `runs/`.
Destination = str | PathLike[str] | RunFolder | bool | None


def claim_folder(out: Destination) -> RunFolder | None:
    if isinstance(out, bool):
        return RunFolder.create() if out else None
    return out if out is None or isinstance(out, RunFolder) else RunFolder.create(out)


def check_folder(out: Destination) -> None:
    """Raises what claiming it would. It stays free, so that a start that is refused can be repeated."""
    if (folder := claim_folder(out)) and folder is not out:
        folder.record.unlink()
        if out is True:
            folder.path.rmdir()
