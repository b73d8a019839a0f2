#include "duomind/coordination/tickets.hpp"

#include <deque>

#include "coordination/run_up.hpp"

namespace duomind {
namespace {

/// An arm's claim reaches back over at most this many ticks, for its lag and for a cut link not yet noticed.
constexpr int kClaimTrail = 8;
/// An arm may come to rest this many points short of its line, where another must not wait for it to arrive.
constexpr double kShortOfLine = 0.125;

SweptArm part_of(const Ticket& ticket, StepRange steps) {
  return {{&ticket.sweep, steps}, ticket.move.load.object, ticket.touches};
}

SweptArm including_stops(SweptArm swept) {
  swept.claim = swept.claim.with_stops();
  return swept;
}

/// Those of the sweep's steps that are reserved. The sweep has one more step at each end than the move.
std::optional<SweptArm> reserved_part(const Ticket& ticket, StepRange steps) {
  const auto [from, to] = ticket.move.reserved;
  const StepRange shared{std::max(steps.from, from + 1), std::min(steps.to, to + 2)};
  if (from >= to || shared.from >= shared.to) return std::nullopt;
  return including_stops(part_of(ticket, shared));
}

/// Whether the other could slow the ticket on any of these steps that is reserved.
bool disturbs(const Ticket& ticket, StepRange steps, const Ticket& other, StepRange other_steps,
              const Surroundings& padded) {
  const auto reserved = reserved_part(ticket, steps);
  if (!reserved) return false;
  const SweptArm passing = including_stops(part_of(other, other_steps));
  return padded.arm_blocker(*reserved, other.move.arm, passing) ||
         padded.zones_entered(passing.claim, padded.zones_entered(reserved->claim)) != 0;
}

/// The first of the steps on which `meets` holds, or `steps.to`. It holds for a range if it does for any step in it.
template <class Meets>
int first_step(StepRange steps, const Meets& meets) {
  if (steps.from >= steps.to || !meets(steps)) return steps.to;
  while (!steps.single()) steps = meets(steps.early()) ? steps.early() : steps.late();
  return steps.from;
}

/// The last such step, given that there is one.
template <class Meets>
int last_step(StepRange steps, const Meets& meets) {
  while (!steps.single()) steps = meets(steps.late()) ? steps.late() : steps.early();
  return steps.from;
}

StepRange steps_in_zone(const Ticket& ticket, int zone, const Surroundings& padded) {
  const auto meets = [&](StepRange steps) {
    const auto reserved = reserved_part(ticket, steps);
    return padded.zones_entered({&ticket.sweep, steps}, bit(zone)) != 0 ||
           (reserved && padded.zones_entered(reserved->claim, bit(zone)) != 0);
  };
  const StepRange all = ticket.sweep.all();
  const int first = first_step(all, meets);
  return first == all.to ? StepRange{0, 0} : StepRange{first, last_step({first, all.to}, meets) + 1};
}

void find_zones(Ticket& ticket, const Surroundings& padded) {
  for (int zone = 0; zone < std::ssize(padded.scene->zones); ++zone) {
    ticket.in_zone.push_back(steps_in_zone(ticket, zone, padded));
  }
}

/// Whether the two must take turns on any of these steps.
bool take_turns(const Ticket& one, StepRange first, const Ticket& two, StepRange second, const Surroundings& padded) {
  for (std::size_t zone = 0; zone < one.in_zone.size(); ++zone) {
    if (first.overlaps(one.in_zone[zone]) && second.overlaps(two.in_zone[zone])) return true;
  }
  return padded.arm_blocker(part_of(one, first), two.move.arm, part_of(two, second)) ||
         disturbs(two, second, one, first, padded) || disturbs(one, first, two, second, padded);
}

/// The gates of one move of a group for another.
class GroupGates {
 public:
  GroupGates(const Ticket& ticket, const Ticket& other, const Surroundings& padded)
      : ticket_(ticket), other_(other), padded_(padded) {}

  std::vector<Ticket::Gate> find() && {
    add(ticket_.sweep.all());
    return std::move(gates_);
  }

 private:
  /// A gate that is due to open this many ticks before it is reached hardly holds the arm up, so it need not be exact.
  static constexpr int kAmpleLead = 10;
  /// Longer stretches nearly always meet, and are not worth asking about.
  static constexpr int kMostSteps = 8;

  void add(StepRange ours) {
    const int before = ours.to - static_cast<int>(other_.move.arm > ticket_.move.arm);
    const StepRange theirs{gates_.empty() ? 0 : gates_.back().passed + 1, std::min(before, other_.sweep.all().to)};
    if (theirs.from >= theirs.to) return;
    const auto meets = [&](StepRange steps) {
      return steps.from < steps.to && take_turns(ticket_, ours, other_, steps, padded_);
    };
    const auto ago = [&](int ticks) { return std::clamp(ours.from - ticks, theirs.from, theirs.to); };
    const int recent = ago(kAmpleLead), old = ago(2 * kAmpleLead);
    if (ours.to - ours.from <= kMostSteps && !meets({recent, theirs.to})) {
      if (meets({old, recent})) {
        gates_.push_back({ours.from - 1, recent - 1});
      } else if (meets({theirs.from, old})) {
        gates_.push_back({ours.from - 1, old - 1});
      }
    } else if (ours.single()) {
      gates_.push_back({std::max(ours.from - 1, 0), last_step({recent, theirs.to}, meets)});
    } else {
      add(ours.early());
      add(ours.late());
    }
  }

  const Ticket &ticket_, &other_;
  const Surroundings& padded_;
  std::vector<Ticket::Gate> gates_;
};

std::vector<Ticket::Gate> find_gates(const Ticket& later, const Ticket& earlier, const Surroundings& padded) {
  const auto meet = [&](StepRange ours, StepRange theirs) { return take_turns(later, ours, earlier, theirs, padded); };
  std::vector<Ticket::Gate> gates;
  StepRange ours = later.sweep.all();
  StepRange theirs = earlier.remaining().claim.steps;
  while (theirs.from < theirs.to) {
    const int step = first_step(ours, [&](StepRange steps) { return meet(steps, theirs); });
    if (step == ours.to) break;
    const int last = last_step(theirs, [&](StepRange steps) { return meet({step, step + 1}, steps); });
    gates.push_back({std::max(step - 1, 0), last});
    ours.from = step + 1;
    theirs.from = last + 1;
  }
  // A move does all its waiting for its reserved steps before them. It still waits only for earlier tickets.
  if (const auto [from, to] = later.move.reserved; from < to) {
    for (Ticket::Gate& gate : gates) {
      gate = {gate.line <= to ? std::min(gate.line, from) : gate.line, gate.passed + kClaimTrail};
    }
  }
  return gates;
}

/// For a ticket that another waits for to reach point `passed`. If it could get there before its own gates, it should.
void drop_run_ups_before(Ticket& ticket, int passed) {
  const auto stops_short = [&](const Ticket::Wait& wait) { return wait.gates.front().line < passed; };
  if (std::ranges::any_of(ticket.waits, [&](const Ticket::Wait& wait) { return !wait.run_up && stops_short(wait); }))
    return;
  std::erase_if(ticket.waits, stops_short);
}

}  // namespace

Ticket::Ticket(Move planned, const ArmModel& arm) : move(std::move(planned)), sweep(arm), touches(move.leaving) {
  touches.insert(touches.end(), move.arriving.begin(), move.arriving.end());
  sweep.carry(move.load.body);
  sweep.trace_from_rest(move.points);
}

SweptArm Ticket::remaining() const { return part_of(*this, {static_cast<int>(progress), sweep.all().to}); }

std::optional<SweptArm> Ticket::reserved() const { return reserved_part(*this, remaining().claim.steps); }

bool Ticket::blocked_by(const Surroundings& surroundings, int other, const SweptArm& theirs) const {
  const auto ahead = reserved();
  return surroundings.arm_blocker(remaining(), other, theirs) ||
         (ahead && surroundings.arm_blocker(*ahead, other, including_stops(theirs)));
}

ZoneMask Ticket::zones_ahead() const {
  ZoneMask zones = 0;
  for (int zone = 0; zone < std::ssize(in_zone); ++zone) zones |= in_zone[zone].to > progress ? bit(zone) : 0;
  return zones;
}

Ticket::Hold Ticket::hold() const {
  Hold hold{end(), nullptr};
  for (const Wait& wait : waits) {
    if (!wait.earlier->open()) continue;
    const double reached = wait.earlier->progress + kShortOfLine;
    const auto shut = std::ranges::find_if(wait.gates, [&](const Gate& gate) { return reached < gate.passed; });
    if (shut != wait.gates.end() && shut->line < hold.line) hold = {static_cast<double>(shut->line), wait.earlier};
  }
  return hold;
}

MoveGroup::MoveGroup(std::vector<Move> planned, const Surroundings& padded) : moves(std::move(planned)) {
  std::deque<Ticket> tickets;
  for (const Move& move : moves) find_zones(tickets.emplace_back(move, padded.scene->arms[move.arm]), padded);
  for (int later = 0; later < std::ssize(moves); ++later) {
    for (int earlier = 0; earlier < std::ssize(moves); ++earlier) {
      if (later == earlier) continue;
      if (auto gates = GroupGates(tickets[later], tickets[earlier], padded).find(); !gates.empty()) {
        crossings.push_back({later, earlier, std::move(gates)});
      }
    }
  }
}

std::vector<std::shared_ptr<Ticket>> TicketQueue::issue(std::vector<Move> moves, const Surroundings& padded) {
  std::vector<std::shared_ptr<Ticket>> issued = append(std::move(moves), padded);
  if (issued.size() == 2) {
    issued[0]->partner = issued[1].get();
    issued[1]->partner = issued[0].get();
  }
  return issued;
}

std::vector<std::shared_ptr<Ticket>> TicketQueue::issue(MoveGroup group, const Surroundings& padded) {
  std::vector<std::shared_ptr<Ticket>> issued = append(std::move(group.moves), padded);
  for (auto& [later, earlier, gates] : group.crossings) {
    issued[later]->waits.push_back({issued[earlier].get(), std::move(gates)});
  }
  return issued;
}

std::vector<std::shared_ptr<Ticket>> TicketQueue::append(std::vector<Move> moves, const Surroundings& padded) {
  for (const auto& ticket : tickets_) {
    std::erase_if(ticket->waits, [&](const Ticket::Wait& wait) { return !ticket->open() || !wait.earlier->open(); });
  }
  std::erase_if(tickets_, [](const auto& ticket) { return !ticket->open(); });

  std::vector<std::shared_ptr<Ticket>> issued;
  for (Move& move : moves) {
    const ArmModel& arm = padded.scene->arms[move.arm];
    Ticket& ticket = *issued.emplace_back(std::make_shared<Ticket>(std::move(move), arm));
    ticket.torque = torque_efforts(arm, ticket.move.load.inertia, ticket.move.points);
    ticket.place = places_;
    find_zones(ticket, padded);
    for (const auto& earlier : tickets_) {
      if (earlier->move.arm == ticket.move.arm) continue;
      if (auto gates = find_gates(ticket, *earlier, padded); !gates.empty()) {
        ticket.waits.push_back({earlier.get(), std::move(gates)});
      }
    }
    add_run_ups(ticket, *padded.scene);
  }
  ++places_;
  tickets_.insert(tickets_.end(), issued.begin(), issued.end());
  return issued;
}

void TicketQueue::add_run_ups(Ticket& ticket, const Scene& scene) {
  for (int arm = 0; arm < std::ssize(scene.arms); ++arm) {
    // That arm's tickets on one clock, as if nothing held it up.
    std::vector<std::pair<const Ticket*, int>> starts;
    std::vector<Ticket::Gate> gates;
    int start = 0;
    for (const auto& earlier : tickets_) {
      if (earlier->move.arm != arm) continue;
      starts.emplace_back(earlier.get(), start);
      const auto wait = std::ranges::find(ticket.waits, earlier.get(), &Ticket::Wait::earlier);
      if (wait != ticket.waits.end()) {
        for (const auto [line, passed] : wait->gates) {
          while (!gates.empty() && gates.back().line >= line) gates.pop_back();
          gates.push_back({line, start + std::min(passed, static_cast<int>(earlier->end()))});
        }
        drop_run_ups_before(*earlier, wait->gates.back().passed);
      }
      start += static_cast<int>(earlier->end());
    }
    const auto run_up = gates.empty() ? std::nullopt : find_run_up(ticket.move, scene.arms[arm], gates);
    if (!run_up || run_up->passed <= 0) continue;
    while (starts.back().second >= run_up->passed) starts.pop_back();
    ticket.waits.push_back({starts.back().first, {{run_up->line, run_up->passed - starts.back().second}}, true});
  }
}

void TicketQueue::cancel(Ticket& ticket) {
  if (!ticket.open()) return;
  if (!ticket.gripping) ticket.state = Ticket::State::kCancelled;
  if (ticket.partner != nullptr) cancel(*ticket.partner);
  bool later = false;
  for (const auto& other : tickets_) {
    if (later && other->move.arm == ticket.move.arm) cancel(*other);
    later |= other.get() == &ticket;
  }
}

Ticket* TicketQueue::first_open(int arm) const {
  const auto found =
      std::ranges::find_if(tickets_, [&](const auto& ticket) { return ticket->open() && ticket->move.arm == arm; });
  return found == tickets_.end() ? nullptr : found->get();
}

Ticket* TicketQueue::last_open(int arm) const {
  const auto found = std::find_if(tickets_.rbegin(), tickets_.rend(),
                                  [&](const auto& ticket) { return ticket->open() && ticket->move.arm == arm; });
  return found == tickets_.rend() ? nullptr : found->get();
}

}  // namespace duomind
