// For the trace file's fuzzer. A change of bytes mostly breaks the lengths of the messages around it, so
// this changes one field, and writes those lengths again.
#include <algorithm>
#include <array>
#include <optional>
#include <random>

#include "base/bytes.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace weft::fuzz {
namespace {

constexpr uint64_t kVarint = 0;
constexpr uint64_t kFixed64 = 1;
constexpr uint64_t kDelimited = 2;

struct MessageField {
  uint64_t key = 0;  // its number, then three bits of its type
  uint64_t number = 0;
  Bytes bytes;
};

using Message = std::vector<MessageField>;

std::optional<Message> parse_message(ByteView bytes) {
  Message message;
  ByteReader reader(bytes);
  while (reader.remaining() != 0) {
    MessageField& field = message.emplace_back(MessageField{reader.uleb128()});
    const uint64_t type = field.key % 8;
    if (field.key < 8 || type > kDelimited) return std::nullopt;
    if (type == kVarint) field.number = reader.uleb128();
    if (type != kVarint) append(field.bytes, reader.take(type == kFixed64 ? 8 : reader.uleb128()));
  }
  return reader.failed() || message.empty() ? std::nullopt : std::optional(message);
}

void append_varint(Bytes& bytes, uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes.push_back(static_cast<uint8_t>(number | 0x80));
  bytes.push_back(static_cast<uint8_t>(number));
}

Bytes write_message(const Message& message) {
  Bytes bytes;
  for (const MessageField& field : message) {
    append_varint(bytes, field.key);
    if (field.key % 8 != kFixed64)
      append_varint(bytes, field.key % 8 == kVarint ? field.number : field.bytes.size());
    append(bytes, field.bytes);
  }
  return bytes;
}

uint64_t telling_number(uint64_t old, std::mt19937_64& random) {
  const uint64_t power = uint64_t{1} << (random() % 64);
  const std::array<uint64_t, 8> numbers = {0,       random() % 16, random() % 16, old + 1,
                                           old - 1, power,         power - 1,     UINT64_MAX};
  return numbers[random() % numbers.size()];
}

void mutate_bytes(Bytes& bytes, size_t max_size) {
  const size_t size = bytes.size();
  bytes.resize(max_size);
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, max_size));
}

void mutate_message(Message& message, std::mt19937_64& random) {
  const auto any_place = [&] { return message.begin() + static_cast<ptrdiff_t>(random() % message.size()); };
  const auto field = any_place();
  std::optional<Message> inner = field->key % 8 == kDelimited ? parse_message(field->bytes) : std::nullopt;
  const uint64_t choice = random() % 24;
  if (choice == 0) {
    message.erase(field);
  } else if (choice == 1) {
    message.insert(any_place(), MessageField(*field));
  } else if (choice == 2) {
    message.push_back({(1 + random() % 16) * 8 + kVarint, telling_number(0, random)});
  } else if (choice == 3) {
    message.push_back({(1 + random() % 16) * 8 + field->key % 8, field->number, field->bytes});
  } else if (field->key % 8 == kVarint) {
    field->number = telling_number(field->number, random);
  } else if (inner && choice != 4) {
    mutate_message(*inner, random);
    field->bytes = write_message(*inner);
  } else {
    mutate_bytes(field->bytes, field->bytes.size() + 32);
    if (field->key % 8 == kFixed64) field->bytes.resize(8);
  }
}

}  // namespace
}  // namespace weft::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  using namespace weft::fuzz;
  std::mt19937_64 random(seed);
  std::optional<Message> message = random() % 8 != 0 ? parse_message({data, size}) : std::nullopt;
  if (!message) return LLVMFuzzerMutate(data, size, max_size);
  mutate_message(*message, random);
  const weft::Bytes bytes = write_message(*message);
  if (bytes.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::ranges::copy(bytes, data);
  return bytes.size();
}
