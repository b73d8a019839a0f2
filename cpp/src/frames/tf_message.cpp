#include "frames/tf_message.hpp"

#include <bit>
#include <cstring>
#include <string>

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

constexpr std::size_t kHeaderBytes = 4;
constexpr std::size_t kPoseBytes = 7 * sizeof(double);
/// A stamp, two empty names and a pose.
constexpr std::size_t kLeastTransformBytes = 8 + 8 + 5 + kPoseBytes;
constexpr std::uint32_t kNanosecondsPerSecond = 1'000'000'000;

[[noreturn]] void refuse(const std::string& cause) { throw InputError("malformed TFMessage: " + cause); }

/// Reads the body of a message. CDR aligns each value to its size, counting from the start of the body.
class Reader {
 public:
  Reader(std::string_view body, bool swap) : body_(body), swap_(swap) {}

  [[nodiscard]] std::size_t left() const { return body_.size() - offset_; }

  std::uint32_t word() {
    std::uint32_t value = 0;
    std::memcpy(&value, take(sizeof value, sizeof value), sizeof value);
    return swap_ ? __builtin_bswap32(value) : value;
  }

  Stamp stamp() {
    const auto seconds = static_cast<std::int32_t>(word());
    const std::uint32_t nanoseconds = word();
    if (nanoseconds >= kNanosecondsPerSecond) return kMalformedStamp;
    return Stamp{seconds} * kNanosecondsPerSecond + nanoseconds;
  }

  std::string_view name() {
    const std::size_t length = word();
    const char* text = take(length, 1);
    if (length == 0 || text[length - 1] != '\0') refuse("a frame name does not end in a zero byte");
    return {text, length - 1};
  }

  Transform pose() {
    const char* bytes = take(kPoseBytes, sizeof(double));
    const auto number = [&](std::size_t index) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, bytes + index * sizeof bits, sizeof bits);
      return std::bit_cast<double>(swap_ ? __builtin_bswap64(bits) : bits);
    };
    return {{number(0), number(1), number(2)}, {number(3), number(4), number(5), number(6)}};
  }

 private:
  const char* take(std::size_t bytes, std::size_t alignment) {
    const std::size_t start = (offset_ + alignment - 1) & ~(alignment - 1);
    if (start > body_.size() || bytes > body_.size() - start) refuse_cut(start);
    offset_ = start + bytes;
    return body_.data() + start;
  }

  [[noreturn]] void refuse_cut(std::size_t start) const {
    refuse("the field at byte " + std::to_string(start + kHeaderBytes) + " runs past the end, at byte " +
           std::to_string(body_.size() + kHeaderBytes));
  }

  std::string_view body_;
  bool swap_;
  std::size_t offset_ = 0;
};

}  // namespace

std::vector<StampedTransform> decode_tf_message(std::string_view cdr) {
  if (cdr.size() < kHeaderBytes || cdr[0] != 0 || (cdr[1] != 0 && cdr[1] != 1)) {
    refuse("it must start with a four-byte plain CDR header, 00 00 (big-endian) or 00 01 (little-endian)");
  }
  const std::endian order = cdr[1] == 1 ? std::endian::little : std::endian::big;
  Reader reader(cdr.substr(kHeaderBytes), order != std::endian::native);

  const std::size_t count = reader.word();
  if (count > reader.left() / kLeastTransformBytes) {
    refuse(std::to_string(count) + " transforms cannot fit in " + std::to_string(cdr.size()) + " bytes");
  }
  std::vector<StampedTransform> transforms;
  transforms.reserve(count);
  while (transforms.size() < count) {
    const Stamp stamp = reader.stamp();
    const std::string_view parent = reader.name();
    const std::string_view child = reader.name();
    transforms.push_back({parent, child, stamp, reader.pose()});
  }
  // DDS may pad a message to a multiple of four bytes.
  if (reader.left() >= 4) refuse(std::to_string(reader.left()) + " bytes follow the last transform");
  return transforms;
}

}  // namespace duomind
