/* Permanent tracepoints that cost one untaken branch until a tracer switches them on.
 *
 * For C and C++ on Linux x86-64, with GCC or Clang. There is nothing to link or to set up. See
 * docs/static-tracepoints.md.
 *
 *   WEFT_TRACE(net, received, peer, bytes);            up to six values
 *   WEFT_PRINTF(db, retry, "attempt %d of %s", n, sql);  formatted by the report, never here
 *   WEFT_SPAN(db, query, id);                          lasts until the end of its block
 *
 * The first word is the category and the second the name: weft trace -e 'usdt:db:*'. The values are evaluated
 * only while the tracepoint is on.
 *
 * To compile categories out, give each a bit from 0 to 15 with `#define WEFT_CATEGORY_db 1`, and define
 * WEFT_TRACE_MASK as the bits to keep. A category without a bit is kept unless the mask is 0.
 */
#ifndef WEFT_TRACE_H
#define WEFT_TRACE_H

/* clang-format off */

#define WEFT_TRACE(category, ...) \
  WEFT_UNLESS_OUT_(WEFT_CATEGORY_##category, WEFT_EVENT_)(#category, #__VA_ARGS__, __VA_ARGS__)

#define WEFT_PRINTF(category, name, ...) \
  WEFT_UNLESS_OUT_(WEFT_CATEGORY_##category, WEFT_MESSAGE_)(#category, #name, #__VA_ARGS__, __VA_ARGS__)

#define WEFT_SPAN(category, ...) \
  WEFT_UNLESS_OUT_(WEFT_CATEGORY_##category, WEFT_SPAN_)(#category, #__VA_ARGS__, __VA_ARGS__)

/* Names that end in _ are private. First, the mask: only the preprocessor leaves nothing behind at -O0. */

#ifndef WEFT_TRACE_MASK
#define WEFT_TRACE_MASK 0xffff
#endif
#if !((WEFT_TRACE_MASK) & 0x1)
#define WEFT_BIT_0 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x2)
#define WEFT_BIT_1 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x4)
#define WEFT_BIT_2 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x8)
#define WEFT_BIT_3 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x10)
#define WEFT_BIT_4 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x20)
#define WEFT_BIT_5 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x40)
#define WEFT_BIT_6 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x80)
#define WEFT_BIT_7 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x100)
#define WEFT_BIT_8 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x200)
#define WEFT_BIT_9 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x400)
#define WEFT_BIT_10 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x800)
#define WEFT_BIT_11 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x1000)
#define WEFT_BIT_12 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x2000)
#define WEFT_BIT_13 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x4000)
#define WEFT_BIT_14 ~, OUT_
#endif
#if !((WEFT_TRACE_MASK) & 0x8000)
#define WEFT_BIT_15 ~, OUT_
#endif

#define WEFT_JOIN_(a, b) WEFT_JOIN_NOW_(a, b)
#define WEFT_JOIN_NOW_(a, b) a##b
#define WEFT_SECOND_(...) WEFT_SECOND_NOW_(__VA_ARGS__)
#define WEFT_SECOND_NOW_(first, second, ...) second
#define WEFT_FIRST_(first, ...) first
#define WEFT_FIRST_AS_TEXT_(first, ...) #first

#if (WEFT_TRACE_MASK) == 0
#define WEFT_UNLESS_OUT_(bit, form) form##OUT_
#else
#define WEFT_UNLESS_OUT_(bit, form) WEFT_JOIN_(form, WEFT_SECOND_(WEFT_JOIN_(WEFT_BIT_, bit), IN_, ~))
#endif

/* Applies `each` to all arguments but the first, with their number and the text that separates them. */
#define WEFT_EACH_(each, ...) \
  WEFT_JOIN_(WEFT_EACH_, WEFT_COUNT_(__VA_ARGS__, TOO_MANY_, TOO_MANY_, 6_, 5_, 4_, 3_, 2_, 1_, 0_, ~))(each, __VA_ARGS__)
#define WEFT_COUNT_(first, a, b, c, d, e, f, g, h, count, ...) count
#define WEFT_EACH_0_(each, first)
#define WEFT_EACH_1_(each, first, a) each(0, "", a)
#define WEFT_EACH_2_(each, first, a, b) WEFT_EACH_1_(each, first, a) each(1, " ", b)
#define WEFT_EACH_3_(each, first, a, b, c) WEFT_EACH_2_(each, first, a, b) each(2, " ", c)
#define WEFT_EACH_4_(each, first, a, b, c, d) WEFT_EACH_3_(each, first, a, b, c) each(3, " ", d)
#define WEFT_EACH_5_(each, first, a, b, c, d, e) WEFT_EACH_4_(each, first, a, b, c, d) each(4, " ", e)
#define WEFT_EACH_6_(each, first, a, b, c, d, e, f) WEFT_EACH_5_(each, first, a, b, c, d, e) each(5, " ", f)
#define WEFT_EACH_TOO_MANY_(...) a_weft_tracepoint_takes_at_most_six_values

/* Each value is passed as 64 bits in a general register, which every tracer can read. Its type takes four
 * bits in weft's note. */
enum {
  WEFT_INT_ = 1, WEFT_LONG_, WEFT_CHAR_, WEFT_UNSIGNED_, WEFT_UNSIGNED_LONG_, WEFT_BOOL_, WEFT_FLOAT_,
  WEFT_DOUBLE_, WEFT_POINTER_, WEFT_STRING_
};

struct weft_span_ {
  unsigned long values[6];
  void (*end)(const struct weft_span_*); /* null unless the span's begin was traced */
};

#define WEFT_INLINE_ extern __inline__ __attribute__((__gnu_inline__, __always_inline__, __no_instrument_function__))

WEFT_INLINE_ unsigned long weft_float_bits_(float weft_number) {
  unsigned weft_bits;
  __builtin_memcpy(&weft_bits, &weft_number, sizeof weft_bits);
  return weft_bits;
}

WEFT_INLINE_ unsigned long weft_double_bits_(double weft_number) {
  unsigned long weft_bits;
  __builtin_memcpy(&weft_bits, &weft_number, sizeof weft_bits);
  return weft_bits;
}

WEFT_INLINE_ void weft_end_span_(const struct weft_span_* weft_span) {
  if (__builtin_expect(!!weft_span->end, 0)) weft_span->end(weft_span);
}

/* Never called: they make the compiler check a format, and see the values of a site that is left out. */
int weft_check_format_(const char*, ...) __attribute__((__format__(__printf__, 1, 2)));
int weft_use_(int, ...);

#ifdef __cplusplus

extern "C++" {
template <int Type> struct weft_type_ { char size[Type]; };
template <class T, bool = __is_enum(T)> struct weft_plain_ { typedef T type; };
template <class T> struct weft_plain_<T, true> { typedef decltype(+static_cast<__underlying_type(T)>(0)) type; };
template <class T> typename weft_plain_<T>::type weft_as_plain_(T);

#define WEFT_OVERLOAD_(type, code, bits) \
  weft_type_<code> weft_type_of_(type); \
  WEFT_INLINE_ unsigned long weft_bits_of_(type weft_value) { return bits(weft_value); }
WEFT_OVERLOAD_(int, WEFT_INT_, static_cast<unsigned long>)
WEFT_OVERLOAD_(long, WEFT_LONG_, static_cast<unsigned long>)
WEFT_OVERLOAD_(long long, WEFT_LONG_, static_cast<unsigned long>)
WEFT_OVERLOAD_(char, WEFT_CHAR_, static_cast<unsigned long>)
WEFT_OVERLOAD_(unsigned, WEFT_UNSIGNED_, )
WEFT_OVERLOAD_(unsigned long, WEFT_UNSIGNED_LONG_, )
WEFT_OVERLOAD_(unsigned long long, WEFT_UNSIGNED_LONG_, )
WEFT_OVERLOAD_(bool, WEFT_BOOL_, )
WEFT_OVERLOAD_(float, WEFT_FLOAT_, weft_float_bits_)
WEFT_OVERLOAD_(double, WEFT_DOUBLE_, weft_double_bits_)
WEFT_OVERLOAD_(const volatile void*, WEFT_POINTER_, reinterpret_cast<unsigned long>)
WEFT_OVERLOAD_(const char*, WEFT_STRING_, reinterpret_cast<unsigned long>)
weft_type_<WEFT_DOUBLE_> weft_type_of_(long double);
weft_type_<WEFT_POINTER_> weft_type_of_(decltype(nullptr));
template <class R, class... A> weft_type_<WEFT_POINTER_> weft_type_of_(R (*)(A...));
WEFT_INLINE_ unsigned long weft_bits_of_(long double weft_value) { return weft_double_bits_(static_cast<double>(weft_value)); }
WEFT_INLINE_ unsigned long weft_bits_of_(decltype(nullptr)) { return 0; }
template <class R, class... A> __attribute__((__always_inline__)) inline unsigned long weft_bits_of_(R (*weft_value)(A...)) {
  return reinterpret_cast<unsigned long>(weft_value);
}
template <class T> __attribute__((__always_inline__)) inline unsigned long weft_bits_(T weft_value) {
  return weft_bits_of_(static_cast<typename weft_plain_<T>::type>(weft_value));
}

struct weft_scope_ : weft_span_ {
  __attribute__((__always_inline__)) weft_scope_() { end = nullptr; }
  __attribute__((__always_inline__)) ~weft_scope_() { weft_end_span_(this); }
};
}

#define WEFT_NO_SPAN_ nullptr
#define WEFT_TYPE_(value) static_cast<int>(sizeof(weft_type_of_(weft_as_plain_(value))))
#define WEFT_SCOPE_(variable) weft_scope_ variable
#define WEFT_PARAMETER_(number, gap, value) , unsigned long weft_value_##number
#define WEFT_ARGUMENT_(number, gap, value) , weft_bits_(value)
/* As arguments, temporaries such as the string in `name().c_str()` outlive the site. */
#define WEFT_WITH_VALUES_(fire, kind, category, name, text, span, ...) \
  [](struct weft_span_* weft_self_ WEFT_EACH_(WEFT_PARAMETER_, __VA_ARGS__)) __attribute__((__always_inline__)) { \
    fire(kind, category, name, text, __VA_ARGS__); \
  }(span WEFT_EACH_(WEFT_ARGUMENT_, __VA_ARGS__))

#else

#define WEFT_NO_SPAN_ 0
/* The conditional gives a bit-field or a narrow integer a type that can be named. */
#define WEFT_TYPE_(value) \
  (__extension__ _Generic((value), _Bool: WEFT_BOOL_, char: WEFT_CHAR_, float: WEFT_FLOAT_, double: WEFT_DOUBLE_, \
      long double: WEFT_DOUBLE_, char*: WEFT_STRING_, const char*: WEFT_STRING_, \
      default: _Generic(1 ? (value) : 0, int: WEFT_INT_, unsigned: WEFT_UNSIGNED_, long: WEFT_LONG_, \
          long long: WEFT_LONG_, unsigned long: WEFT_UNSIGNED_LONG_, unsigned long long: WEFT_UNSIGNED_LONG_, \
          default: __builtin_classify_type(1 ? (value) : 0) == 1 ? WEFT_LONG_ : WEFT_POINTER_)))
#define WEFT_IF_IS_(type, number, then, otherwise) __builtin_choose_expr(WEFT_NTH_TYPE_(number) == (type), then, otherwise)
#define WEFT_LOCAL_(number, gap, value) \
  const unsigned long weft_value_##number = \
      WEFT_IF_IS_(WEFT_FLOAT_, number, weft_float_bits_(WEFT_IF_IS_(WEFT_FLOAT_, number, (value), 0)), \
      WEFT_IF_IS_(WEFT_DOUBLE_, number, weft_double_bits_((double)WEFT_IF_IS_(WEFT_DOUBLE_, number, (value), 0)), \
      (unsigned long)(value)));
#define WEFT_SCOPE_(variable) \
  struct weft_span_ variable __attribute__((__cleanup__(weft_end_span_))); \
  (variable).end = 0
#define WEFT_WITH_VALUES_(fire, kind, category, name, text, span, ...) \
  { \
    struct weft_span_* const weft_self_ = span; \
    WEFT_EACH_(WEFT_LOCAL_, __VA_ARGS__) \
    fire(kind, category, name, text, __VA_ARGS__); \
  }

#endif

/* The notes. One semaphore serves all sites of a name in a module. */

#define WEFT_SEMAPHORE_(category, name) "weft_semaphore." category "." name

#define WEFT_ONCE_(symbol, section, flags, size) \
  ".ifndef " symbol "\n" \
  ".pushsection " section ",\"" flags "G\",\"progbits\"," symbol ",comdat\n" \
  ".weak " symbol "\n" \
  ".hidden " symbol "\n" \
  ".balign " size "\n" \
  symbol ": .space " size "\n" \
  ".size " symbol "," size "\n" \
  ".popsection\n" \
  ".endif\n"

/* Other headers put the base in a group of this name, and a module must have only one. */
#define WEFT_BASE_ \
  ".ifndef _.stapsdt.base\n" \
  ".pushsection .stapsdt.base,\"aG\",\"progbits\",.stapsdt.base,comdat\n" \
  ".weak _.stapsdt.base\n" \
  ".hidden _.stapsdt.base\n" \
  "_.stapsdt.base: .space 1\n" \
  ".size _.stapsdt.base,1\n" \
  ".popsection\n" \
  ".endif\n"

#define WEFT_NOTE_(owner, type, content) \
  ".pushsection .note." owner ",\"?\",\"note\"\n" \
  ".balign 4\n" \
  ".4byte 982f-981f, 984f-983f, " type "\n" \
  "981: .asciz \"" owner "\"\n" \
  "982: .balign 4\n" \
  "983: " content \
  "984: .balign 4\n" \
  ".popsection\n"

/* A jump fits in the nop. `kind` is 0 for an event, 1 for a message, and 2 and 3 for a span's two ends. */
#define WEFT_SITE_(kind, category, name, suffix, arguments, span) \
  "980: .byte 0x0f, 0x1f, 0x44, 0x00, 0x00\n" \
  WEFT_NOTE_("stapsdt", "3", \
      ".8byte 980b, _.stapsdt.base, " WEFT_SEMAPHORE_(category, name) "\n" \
      ".asciz \"" category "\"\n" \
      ".asciz \"" name suffix "\"\n" \
      ".asciz \"" arguments "\"\n") \
  WEFT_NOTE_("weft", "1", \
      ".8byte 980b, %c[about]\n" \
      ".4byte %c[line], %c[types], " kind "\n" \
      ".asciz \"" span "\"\n")

/* A linker drops what only notes refer to. */
#define WEFT_KEEP_ WEFT_BASE_ "nopl _.stapsdt.base(%%rip)\nnopl %c[about](%%rip)\n"

#define WEFT_NTH_TYPE_(number) (weft_types_ >> 4 * (number) & 15)
#define WEFT_ADD_TYPE_(number, gap, value) | WEFT_TYPE_(value) << 4 * (number)
#define WEFT_IN_REGISTER_(number, gap, value) gap "%c[size" #number "]@%[bits" #number "]"
#define WEFT_IN_SPAN_(number, gap, value) gap "%c[size" #number "]@%c[offset" #number "](%%rdi)"
#define WEFT_OPERAND_(number, gap, value) \
  , [bits##number] "r"(weft_value_##number), [size##number] "n"(WEFT_NTH_TYPE_(number) <= WEFT_CHAR_ ? -8 : 8)
#define WEFT_OFFSET_(number, gap, value) , [offset##number] "n"(8 * (number))
#define WEFT_SAVE_(number, gap, value) weft_self_->values[number] = weft_value_##number;
#define WEFT_OPERANDS_(text, ...) \
  [about] "i"(__FILE__ "\0" text), [line] "n"(__LINE__), [types] "n"(weft_types_ + 0) \
  WEFT_EACH_(WEFT_OPERAND_, __VA_ARGS__)

/* The clobber makes the compiler finish writing what a value points to. */
#define WEFT_FIRE_(kind, category, name, text, ...) \
  (void)weft_self_; \
  __asm__ __volatile__(WEFT_SITE_(kind, category, name, "", WEFT_EACH_(WEFT_IN_REGISTER_, __VA_ARGS__), "") WEFT_KEEP_ \
                       : : WEFT_OPERANDS_(text, __VA_ARGS__) : "memory")

/* A cleanup function cannot know its span's name, so each span has a function of its own for its end. */
#define WEFT_FIRE_SPAN_(kind, category, name, text, ...) \
  WEFT_EACH_(WEFT_SAVE_, __VA_ARGS__) \
  __asm__ __volatile__( \
      WEFT_SITE_(kind, category, name, "", WEFT_EACH_(WEFT_IN_REGISTER_, __VA_ARGS__), "%[span]") WEFT_KEEP_ \
      "lea 985f(%%rip), %[end]\n" \
      ".pushsection .text.weft_span_ends,\"ax?\",\"progbits\"\n" \
      "985: endbr64\n" \
      WEFT_SITE_("3", category, name, "__end", WEFT_EACH_(WEFT_IN_SPAN_, __VA_ARGS__), "%%rdi") \
      "ret\n" \
      ".popsection\n" \
      : [end] "=r"(weft_self_->end) \
      : [span] "r"(weft_self_), WEFT_OPERANDS_(text, __VA_ARGS__) WEFT_EACH_(WEFT_OFFSET_, __VA_ARGS__) \
      : "memory")

#define WEFT_IF_ON_(fire, kind, category, name, text, span, ...) \
  do { \
    enum { weft_types_ = 0 WEFT_EACH_(WEFT_ADD_TYPE_, __VA_ARGS__) }; \
    int weft_is_on_; \
    __asm__ __volatile__(WEFT_ONCE_(WEFT_SEMAPHORE_(category, name), ".probes", "aw", "2") \
                         "cmpw $0, " WEFT_SEMAPHORE_(category, name) "(%%rip)" : "=@ccne"(weft_is_on_)); \
    if (__builtin_expect(weft_is_on_, 0)) { \
      WEFT_WITH_VALUES_(fire, kind, category, name, text, span, __VA_ARGS__); \
    } \
  } while (0)

/* `text` is the arguments as they were typed. Of those in `...`, the first is a name or a format. */

#define WEFT_EVENT_IN_(category, text, ...) \
  WEFT_IF_ON_(WEFT_FIRE_, "0", category, WEFT_FIRST_AS_TEXT_(__VA_ARGS__, ~), text, WEFT_NO_SPAN_, __VA_ARGS__)

#define WEFT_MESSAGE_IN_(category, name, text, ...) \
  do { \
    WEFT_MESSAGE_OUT_(category, name, text, __VA_ARGS__); \
    WEFT_IF_ON_(WEFT_FIRE_, "1", category, name, text "\0" WEFT_FIRST_(__VA_ARGS__, ~), WEFT_NO_SPAN_, __VA_ARGS__); \
  } while (0)

#define WEFT_SPAN_IN_(...) WEFT_SPAN_AS_(WEFT_JOIN_(weft_span_, __COUNTER__), __VA_ARGS__)
#define WEFT_SPAN_AS_(variable, category, text, ...) \
  WEFT_SCOPE_(variable); \
  WEFT_IF_ON_(WEFT_FIRE_SPAN_, "2", category, WEFT_FIRST_AS_TEXT_(__VA_ARGS__, ~), text, &variable, __VA_ARGS__)

#define WEFT_USE_(number, gap, value) , (value)
#define WEFT_EVENT_OUT_(category, text, ...) ((void)(0 && weft_use_(0 WEFT_EACH_(WEFT_USE_, __VA_ARGS__))))
#define WEFT_MESSAGE_OUT_(category, name, text, ...) ((void)(0 && weft_check_format_(__VA_ARGS__)))
#define WEFT_SPAN_OUT_ WEFT_EVENT_OUT_

/* clang-format on */

#endif
