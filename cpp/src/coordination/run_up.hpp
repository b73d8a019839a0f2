#pragma once

#include <optional>
#include <span>

#include "duomind/coordination/tickets.hpp"

namespace duomind {

/// An arm that waits right at a gate must gather speed once that opens. This finds where to wait instead, and when to
/// set off, so as to end the move soonest. There is none if waiting at the gates is as quick.
///
/// In `gates` and the result, `passed` counts ticks on any one clock.
std::optional<Ticket::Gate> find_run_up(const Move& move, const ArmModel& arm, std::span<const Ticket::Gate> gates);

}  // namespace duomind
