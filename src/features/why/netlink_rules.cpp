// After netlink_ack() and netlink_dump_done() in the kernel's net/netlink/af_netlink.c.
#include <linux/capability.h>
#include <linux/netlink.h>

#include "base/address.h"
#include "features/why/rules.h"

namespace weft::why {
namespace {

// Newer than some headers.
constexpr uint16_t kMissingType = 5;

// They follow the request, of which the kernel may have echoed only the header.
ByteView attributes_in(ByteView reply, const nlmsghdr& header, const nlmsghdr& request) {
  if ((header.nlmsg_flags & NLM_F_ACK_TLVS) == 0) return {};
  uint64_t start = sizeof header + sizeof(int);
  if (header.nlmsg_type == NLMSG_ERROR)
    start += (header.nlmsg_flags & NLM_F_CAPPED) != 0 ? sizeof request
                                                      : round_up(request.nlmsg_len, NLMSG_ALIGNTO);
  reply = reply.first(std::min<size_t>(reply.size(), header.nlmsg_len));
  return reply.subspan(std::min<size_t>(reply.size(), start));
}

std::vector<ErrorField> fields_in(ByteView attributes) {
  std::vector<ErrorField> fields;
  for (uint64_t at = 0; const auto attribute = read_at<nlattr>(attributes, at);) {
    const std::optional<ByteView> whole = slice(attributes, at, attribute->nla_len);
    at += round_up(attribute->nla_len, NLMSG_ALIGNTO);
    if (!whole || whole->size() < sizeof(nlattr)) break;
    const std::string_view text = as_text(whole->subspan(sizeof(nlattr)));
    const uint32_t number = read_at<uint32_t>(*whole, sizeof(nlattr)).value_or(0);
    if (attribute->nla_type == NLMSGERR_ATTR_MSG)
      fields.emplace_back("reason", text.substr(0, text.find('\0')));
    if (attribute->nla_type == NLMSGERR_ATTR_OFFS) fields.emplace_back("offset", number);
    if (attribute->nla_type == kMissingType) fields.emplace_back("missing_attribute", number);
  }
  return fields;
}

}  // namespace

Result<void> examine_netlink_reply(const Failure& failure) {
  const ByteView reply = failure.part(WEFT_STRUCTURE);
  const nlmsghdr header = read_at<nlmsghdr>(reply, 0).value_or(nlmsghdr{});
  const nlmsghdr request = read_at<nlmsghdr>(reply, sizeof header + sizeof(int)).value_or(nlmsghdr{});
  Error cause = error("why.netlink_refused");
  cause.fields = fields_in(attributes_in(reply, header, request));
  const std::string_view unasked = as_text(failure.part(WEFT_KERNEL_WORDS));
  if (cause.fields.empty() && !unasked.empty()) {
    // It may belong to another of several requests that were sent at once.
    cause.fields.emplace_back("reason", unasked);
    cause = inferred(cause);
  }
  if (cause.fields.empty()) {
    if (failure.is(EPERM) && !failure.has(CAP_NET_ADMIN))
      return inferred(missing_capability(failure, {"CAP_NET_ADMIN"}));
    cause = inferred(error("why.netlink_silent"));
  }
  cause.fields.emplace_back("sequence", header.nlmsg_seq);
  if (header.nlmsg_type == NLMSG_ERROR) cause.fields.emplace_back("request", request.nlmsg_type);
  return cause;
}

}  // namespace weft::why
