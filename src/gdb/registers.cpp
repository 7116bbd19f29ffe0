#include "gdb/registers.h"

#include <fmt/format.h>

#include <algorithm>

#include "gdb/packet.h"

namespace weft::gdb {
namespace {

// GDB finds the features and their registers by name, so these are not weft's to choose.
class Description {
 public:
  void begin_feature(std::string_view name) {
    xml += fmt::format("<feature name='org.gnu.gdb.i386.{}'>\n", name);
  }
  void end_feature() { xml += "</feature>\n"; }

  void add_register(std::string_view name, std::string_view type, std::string_view group = "") {
    xml += fmt::format("<reg name='{}' bitsize='{}' type='{}'{}/>\n", name, 8 * register_size(next_++), type,
                       group.empty() ? "" : fmt::format(" group='{}'", group));
  }

  void add_flags(std::string_view type, std::initializer_list<std::string_view> bits) {
    xml += fmt::format("<flags id='{}' size='4'>", type);
    for (int bit = 0; const std::string_view name : bits) {
      if (!name.empty()) xml += fmt::format("<field name='{0}' start='{1}' end='{1}'/>", name, bit);
      bit++;
    }
    xml += "</flags>\n";
  }

  void add_vector_union(std::string_view type) {
    struct Lane {
      std::string_view name;
      std::string_view type;
      int count;
    };
    std::string fields;
    for (const Lane& lane :
         {Lane{"float", "ieee_single", 4}, Lane{"double", "ieee_double", 2}, Lane{"int8", "int8", 16},
          Lane{"int16", "int16", 8}, Lane{"int32", "int32", 4}, Lane{"int64", "int64", 2}}) {
      const std::string name = fmt::format("v{}_{}", lane.count, lane.name);
      xml += fmt::format("<vector id='{}' type='{}' count='{}'/>\n", name, lane.type, lane.count);
      fields += fmt::format("<field name='{0}' type='{0}'/>", name);
    }
    xml += fmt::format("<union id='{}'>{}<field name='uint128' type='uint128'/></union>\n", type, fields);
  }

  std::string xml;

 private:
  size_t next_ = 0;
};

void describe_core(Description& description) {
  description.begin_feature("core");
  description.add_flags("i386_eflags", {"CF", "", "PF", "",   "AF", "",   "ZF", "SF", "TF",  "IF",  "DF",
                                        "OF", "", "",   "NT", "",   "RF", "VM", "AC", "VIF", "VIP", "ID"});
  for (const Register name : kGeneralRegisters) {
    const bool is_pointer = name == Register::rsp || name == Register::rbp;
    description.add_register(kRegisterNames.at(static_cast<size_t>(name)), is_pointer ? "data_ptr" : "int64");
  }
  description.add_register("rip", "code_ptr");
  description.add_register("eflags", "i386_eflags");
  for (const char* name : {"cs", "ss", "ds", "es", "fs", "gs"}) description.add_register(name, "int32");
  for (int index = 0; index < 8; index++) description.add_register(fmt::format("st{}", index), "i387_ext");
  for (const char* name : {"fctrl", "fstat", "ftag", "fiseg", "fioff", "foseg", "fooff", "fop"})
    description.add_register(name, "int", "float");
  description.end_feature();
}

void describe_sse(Description& description) {
  description.begin_feature("sse");
  description.add_vector_union("vec128");
  description.add_flags("i386_mxcsr", {"IE", "DE", "ZE", "OE", "UE", "PE", "DAZ", "IM", "DM", "ZM", "OM",
                                       "UM", "PM", "", "", "FZ"});
  for (int index = 0; index < 16; index++) description.add_register(fmt::format("xmm{}", index), "vec128");
  description.add_register("mxcsr", "i386_mxcsr", "vector");
  description.end_feature();
}

}  // namespace

ByteView RegisterFile::bytes(size_t number) const {
  return block().subspan(register_offset(number), register_size(number));
}

uint64_t RegisterFile::value(size_t number) const {
  uint64_t low = 0;
  std::memcpy(&low, bytes(number).data(), std::min(sizeof low, register_size(number)));
  return low;
}

void RegisterFile::set(size_t number, ByteView bytes) {
  uint8_t* place = block_.data() + register_offset(number);
  std::fill_n(place, register_size(number), 0);
  std::copy_n(bytes.begin(), std::min(bytes.size(), register_size(number)), place);
  is_set_[number] = true;
}

std::string RegisterFile::to_reply(size_t number) const {
  return has(number) ? to_hex(bytes(number)) : std::string(2 * register_size(number), 'x');
}

std::string RegisterFile::first_to_reply(size_t count) const {
  std::string reply;
  for (size_t number = 0; number < count; number++) reply += to_reply(number);
  return reply;
}

std::string target_description() {
  Description description;
  describe_core(description);
  describe_sse(description);
  description.begin_feature("linux");
  description.add_register("orig_rax", "int");
  description.end_feature();
  description.begin_feature("segments");
  description.add_register("fs_base", "int");
  description.add_register("gs_base", "int");
  description.end_feature();
  description.begin_feature("avx");
  for (int index = 0; index < 16; index++) description.add_register(fmt::format("ymm{}h", index), "uint128");
  description.end_feature();
  return "<?xml "
         "version='1.0'?>\n<target>\n<architecture>i386:x86-64</architecture>\n<osabi>GNU/Linux</osabi>\n" +
         description.xml + "</target>\n";
}

}  // namespace weft::gdb
