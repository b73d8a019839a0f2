#include "request.hpp"

#include <franka/exception.h>
#include <sys/socket.h>

#include <array>
#include <charconv>
#include <utility>

namespace duomind::fr3 {

Request::Request(int socket, const std::string& text) : socket_(socket), words_(text) { words_ >> number_ >> verb_; }

void Request::fail() {
  try {
    throw;
  } catch (const franka::IncompatibleVersionException& error) {
    send_once("version",
              {cause_of(error), std::to_string(error.server_version), std::to_string(error.library_version)});
  } catch (const franka::RealtimeException& error) {
    send_once("realtime", {cause_of(error)});
  } catch (const std::exception& error) {
    send_once("error", {cause_of(error)});
  }
}

void Request::send_once(const std::string& kind, const std::vector<std::string>& values) {
  if (std::exchange(answered_, true)) return;
  std::string text = number_ + "\n" + kind;
  for (const std::string& value : values) text += "\n" + value;
  send(socket_, text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

std::string to_text(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::string cause_of(const std::exception& error) {
  constexpr std::string_view kPrefix = "libfranka: ";
  std::string_view text = error.what();
  if (text.starts_with(kPrefix)) text.remove_prefix(kPrefix.size());
  return std::string(text.substr(0, text.find('\n')));
}

}  // namespace duomind::fr3
