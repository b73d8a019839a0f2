#pragma once

#include "duomind/control/guard.hpp"

namespace duomind {

/// What stops a streamed arm from making its proposal: the guard, or what a ticket has yet to sweep.
std::optional<Blocker> ticket_objection(const ArmState& arm, const Guard& guard, const TicketQueue& tickets, Tick now);

/// One tick of a streamed arm: as much of `wanted` as the limits and the guard allow, and then a brake.
/// It keeps out of all that open tickets have yet to sweep.
void drive_stream(ArmState& arm, const Config& wanted, Guard& guard, const TicketQueue& tickets, Tick now);

}  // namespace duomind
