#pragma once

#include <sstream>
#include <string>
#include <vector>

namespace duomind::fr3 {

/// The client's words, and the way to answer them. A request is a number, a verb and its arguments, apart by spaces.
/// An answer is lines: that number, then `ok` or the kind of failure, then the values.
class Request {
 public:
  Request(int socket, const std::string& text);

  [[nodiscard]] const std::string& verb() const { return verb_; }
  template <class T>
  T next() {
    T value{};
    if (!(words_ >> value)) throw std::invalid_argument("a malformed request to " + verb_);
    return value;
  }

  /// Only the first answer is sent.
  void answer(const std::vector<std::string>& values = {}) { send_once("ok", values); }
  /// Answers with the exception that is being handled.
  void fail();
  [[nodiscard]] bool answered() const { return answered_; }

 private:
  void send_once(const std::string& kind, const std::vector<std::string>& values);

  int socket_;
  std::istringstream words_;
  std::string number_, verb_;
  bool answered_ = false;
};

std::string to_text(double value);
/// The first line of the error's message, without libfranka's name.
std::string cause_of(const std::exception& error);

}  // namespace duomind::fr3
