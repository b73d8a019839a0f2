"""An orchestrator of your own, which takes the admissible transfer whose words come first in the alphabet."""

import duomind_core as dm


class Alphabetical:
    def __init__(self, arm: str) -> None:
        self.arm = arm

    def decide(self, observation: dm.Observation) -> dm.Decision | None:
        own = [option for option in observation.options if option.own]
        if not own:
            return None
        first = min(own, key=lambda option: option.sentence)
        return dm.Decision(first.instruction, belief=f"it comes first of {len(own)}")


if __name__ == "__main__":
    result = dm.run("prepare_snack", orchestrator=Alphabetical)
    print(f"Success: {result.success}, in {result.makespan_s:.1f} s, with {result.teamwork.messages} messages")
