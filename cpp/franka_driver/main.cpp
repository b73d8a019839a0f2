// The process that holds libfranka. Its client starts it with a socket for requests as standard input, and the
// descriptors of the link as arguments. Once the client has gone, each arm plays its trajectory to rest, and it exits.
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <map>

#include "arm.hpp"
#include "hand.hpp"

namespace duomind::fr3 {
namespace {

using namespace std::chrono_literals;

/// Far longer than any brake. An arm that is still in control by then has a robot that does not answer.
constexpr auto kLongestExit = 10s;
constexpr int kPollMilliseconds = 50;

std::atomic<bool> signalled = false;

/// The next request, or nothing once the client has gone. A child that it forked may hold its socket open.
std::optional<Request> next_request(pid_t client) {
  while (!signalled && getppid() == client) {
    if (pollfd socket{STDIN_FILENO, POLLIN, 0}; poll(&socket, 1, kPollMilliseconds) <= 0) continue;
    std::array<char, 1024> text{};
    if (recv(STDIN_FILENO, text.data(), text.size() - 1, 0) <= 0) break;
    return Request(STDIN_FILENO, text.data());
  }
  return std::nullopt;
}

/// It leaves without destructors, since threads that wait for a robot still use what is here.
[[noreturn]] void serve(int command_socket, int report_file) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::signal(number, [](int) { signalled = true; });
  std::signal(SIGPIPE, SIG_IGN);
  const pid_t client = getppid();
  const std::shared_ptr<Reports> reports = map_reports(report_file);
  Playback playback(command_socket);
  std::map<int, Arm> arms;
  Hand hand;

  while (std::optional<Request> request = next_request(client)) {
    try {
      if (request->verb() == "version") {
        request->answer({link_version()});
      } else if (request->verb().starts_with("hand_")) {
        hand.ask(std::move(*request));
      } else {
        const int index = request->next<int>();
        arms.try_emplace(index, index, playback, reports->at(index)).first->second.ask(std::move(*request));
      }
    } catch (const std::exception&) {
      request->fail();
    }
  }

  playback.close();
  for (auto& [index, arm] : arms) arm.quit();
  const auto deadline = std::chrono::steady_clock::now() + kLongestExit;
  const auto in_control = [](const auto& entry) { return entry.second.in_control(); };
  while (std::ranges::any_of(arms, in_control) && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace
}  // namespace duomind::fr3

int main(int count, char** arguments) {
  try {
    if (count != 3) throw std::invalid_argument("it is started by DuoMind Core's Franka back end");
    duomind::fr3::serve(std::stoi(arguments[1]), std::stoi(arguments[2]));
  } catch (const std::exception& error) {
    std::cerr << "duomind-franka-driver: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
