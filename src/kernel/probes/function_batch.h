// Probes thousands of kernel functions with one link, where the kernel can (CONFIG_FPROBE).
#pragma once

#include "kernel/probes/attachment.h"

namespace weft::kernel {

// The kernel takes a tenth of a second to remove a probe that has a link of its own.
constexpr size_t kMostSingleSites = 1024;
constexpr size_t kMostBatchedSites = 1 << 17;

class FunctionBatch {
 public:
  // Fails with `kernel.too_many_sites` if `site_count` sites cannot be had. `location` is for that error.
  static Result<FunctionBatch> open(std::string_view location, size_t site_count);

  // Whether the site can be in a batch. If not, the error's name starts with `site.`.
  [[nodiscard]] Result<void> check(const symbols::KernelSite& site) const;
  // The site's number, from 1, is what its program gets from the helper get_attach_cookie.
  void add(const symbols::KernelSite& site) { addresses_.push_back(site.code.address.value); }

  // These two add to `attachment`. Put the returns first, so that no call is entered and never left.
  Result<void> attach_to_all(Attachment& attachment, const std::vector<bpf_insn>& code, bool at_return) const;
  // With a program for each site.
  Result<void> attach_to_each(Attachment& attachment, std::span<const std::vector<bpf_insn>> codes,
                              bool at_return) const;

 private:
  Result<void> link(Attachment& attachment, const std::vector<bpf_insn>& code, std::span<const __u64> cookies,
                    bool at_return) const;

  std::string location_;
  std::vector<uint64_t> hooks_;  // where the kernel can put a call to a tracer, in rising order
  std::vector<unsigned long> addresses_;
};

}  // namespace weft::kernel
