#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "features/syscalls/syscall_totals.h"
#include "outputs/json_writer.h"
#include "outputs/view.h"

namespace weft::syscalls {
namespace {

TEST(Lines, AnyCallIsOneLineWithoutControlCharacters) {
  std::mt19937_64 random(1);
  trace::Schema schema = call_schema();
  schema.kind = trace::SchemaKind::system_call;
  const analysis::SymbolNames symbols;
  std::string noise(300, '\0');
  for (const outputs::Format format : {outputs::Format::text, outputs::Format::json}) {
    const std::unique_ptr<outputs::View> view = make_view();
    outputs::JsonWriter json;
    for (uint32_t round = 0; round < 5000; round++) {
      for (char& byte : noise) byte = static_cast<char>(random() % 4 == 0 ? random() % 12 : random());
      Call call{.number = round % 500, .result = static_cast<int64_t>(random()) >> random() % 64};
      for (uint64_t& argument : call.arguments) argument = random() >> random() % 64;
      for (Content& content : call.contents) {
        content = {static_cast<trace::ValueStatus>(random() % 3),
                   std::string_view(noise).substr(0, random() % noise.size())};
      }
      Bytes record;
      append_record(record, call, 1, 1);
      if (round % 7 == 0) record.resize(std::max<size_t>(record.size() / 2, schema.fixed_size));
      const analysis::Event event{.record = record};
      std::string out;
      ASSERT_TRUE(view->append_event({out, format == outputs::Format::json ? &json : nullptr},
                                     {event, schema, symbols}));
      const bool has_titles = round == 0 && format == outputs::Format::text;
      ASSERT_EQ(std::ranges::count_if(out, [](unsigned char byte) { return byte < ' '; }), has_titles ? 2 : 1)
          << out;
    }
  }
}

}  // namespace
}  // namespace weft::syscalls
