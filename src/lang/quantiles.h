#pragma once

#include "lang/node.h"

namespace weft::lang {

// Its low kQuantileBits are the bucket, and the rest is the row's last key: see base/record.h.
NodeRef quantile_bucket_of(const NodeRef& number, trace::NumberKind kind);

}  // namespace weft::lang
