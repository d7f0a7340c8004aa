#include "client/libfabric/provider.h"

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <cstdio>

#include "client/libfabric/fabric.h"
#include "client/libfabric/info.h"

namespace wharf::libfabric {
namespace {

// libfabric skips a provider that is older than the interface an application asks for. Version 2
// keeps every layout used here, and asks for its new features with bits that GetInfo() refuses.
constexpr uint32_t kNewestInterface = FI_VERSION(2, 0xffff);

fi_provider provider = {
    .version = FI_VERSION(1, 0),
    .fi_version = 0,
    .context = {},
    .name = kName,
    .getinfo = GetInfo,
    .fabric = Fabric::Open,
    .cleanup = [] {},
};

}  // namespace

const char* ConfiguredClass() {
  char* name = nullptr;
  return fi_param_get_str(&provider, "class", &name) == 0 && *name != 0 ? name : nullptr;
}

void LogInfo(const char* what, const char* cause) {
  FI_INFO(&provider, FI_LOG_CORE, "%s: %s\n", what, cause);
}

void LogWarning(const char* what, const char* cause) {
  FI_WARN(&provider, FI_LOG_CORE, "%s: %s\n", what, cause);
}

int ErrorOf(wharf_status_t status) {
  switch (status) {
    case WHARF_OK:
      return 0;
    case WHARF_ERR_INVALID_ARGUMENT:
    case WHARF_ERR_BAD_ADDRESS:
    case WHARF_ERR_UNKNOWN_CLASS:
    case WHARF_ERR_MISALIGNED:
      return FI_EINVAL;
    case WHARF_ERR_NO_MEMORY:
    case WHARF_ERR_PIN_LIMIT:
      return FI_ENOMEM;
    case WHARF_ERR_LIMIT:
    case WHARF_ERR_QUOTA:
      return FI_ENOSPC;
    case WHARF_ERR_NOT_FOUND:
      return FI_ENOMSG;
    case WHARF_ERR_CANCELLED:
      return FI_ECANCELED;
    case WHARF_ERR_TRUNCATED:
      return FI_ETRUNC;
    case WHARF_ERR_NO_DAEMON:
    case WHARF_ERR_DAEMON_LOST:
      return FI_ENETDOWN;
    case WHARF_ERR_UNKNOWN_NAME:
    case WHARF_ERR_UNREACHABLE:
    case WHARF_ERR_CREDENTIALS:
      return FI_EHOSTUNREACH;
    case WHARF_ERR_PEER_EXITED:
    case WHARF_ERR_PEER_DAEMON_LOST:
      return FI_ECONNRESET;
    case WHARF_ERR_EVICTED:
      return FI_ECONNABORTED;
    case WHARF_ERR_PEER_TIMEOUT:
      return FI_ETIMEDOUT;
    case WHARF_ERR_STALE_HANDLE:
      return FI_EKEYREJECTED;
    case WHARF_ERR_ACCESS_DENIED:
    case WHARF_ERR_OUT_OF_BOUNDS:
      return FI_EACCES;
    default:
      return FI_EIO;
  }
}

int Failed(const char* what, wharf_status_t status) {
  LogWarning(what, wharf_last_error());
  return -ErrorOf(status);
}

const char* DescribeError(int status, char* buffer, size_t capacity) {
  const char* text = wharf_status_string(static_cast<wharf_status_t>(status));
  if (buffer != nullptr) {
    std::snprintf(buffer, capacity, "%s", text);
  }
  return text;
}

wharf_endpoint_info_t Query(wharf_worker_t* worker, wharf_endpoint_t endpoint) {
  wharf_endpoint_info_t info{};
  info.size = sizeof info;
  info.transport = info.peer_address = info.traffic_class = info.error = "";
  info.status = WHARF_ERR_BAD_ENDPOINT;
  wharf_endpoint_query(worker, endpoint, &info);
  return info;
}

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  provider.fi_version = std::min(fi_version(), kNewestInterface);
  fi_param_define(&provider, "class", FI_PARAM_STRING,
                  "The Wharf traffic class in which this process sends. It overrides tclass.");
  return &provider;
}

}  // namespace wharf::libfabric
