// The C API for listeners and endpoints.
#include "client/lib/entry.h"

namespace wharf::client {
namespace {

wharf_status_t Open(wharf_worker_t* worker, const char* address,
                    const wharf_connect_options_t* options, wharf_endpoint_t* endpoint,
                    bool paired) {
  return WithWorker(worker, [&](Worker& self) {
    Expect(address != nullptr && endpoint != nullptr,
           "the address or the place for the id is null");
    const auto chosen = ReadOptions(options);
    const bool has_class = chosen.traffic_class != nullptr && *chosen.traffic_class != 0;
    const std::string traffic_class =
        has_class ? chosen.traffic_class : self.segment().default_class.Load();
    return paired ? self.connector.Pair(address, traffic_class, chosen.context, *endpoint)
                  : self.connector.Connect(address, traffic_class, chosen.context, *endpoint);
  });
}

}  // namespace

extern "C" {

wharf_status_t wharf_listen(wharf_worker_t* worker, const char* name, void* context,
                            wharf_listener_t* listener) {
  return WithWorker(worker, [&](Worker& self) {
    Expect(name != nullptr && listener != nullptr, "the name or the place for the id is null");
    *listener = self.connector.Listen(name, context);
    return WHARF_OK;
  });
}

const char* wharf_listener_address(const wharf_worker_t* worker, wharf_listener_t listener) {
  const bool usable = worker != nullptr && worker->worker != nullptr;
  return usable ? worker->worker->connector.ListenerAddress(listener) : nullptr;
}

wharf_status_t wharf_unlisten(wharf_worker_t* worker, wharf_listener_t listener) {
  return WithWorker(worker, [&](Worker& self) { return self.connector.Unlisten(listener); });
}

wharf_status_t wharf_connect(wharf_worker_t* worker, const char* address,
                             const wharf_connect_options_t* options, wharf_endpoint_t* endpoint) {
  return Open(worker, address, options, endpoint, /*paired=*/false);
}

wharf_status_t wharf_pair(wharf_worker_t* worker, const char* address,
                          const wharf_connect_options_t* options, wharf_endpoint_t* endpoint) {
  return Open(worker, address, options, endpoint, /*paired=*/true);
}

wharf_status_t wharf_accept(wharf_worker_t* worker, wharf_endpoint_t endpoint, void* context) {
  return WithWorker(worker, [&](Worker& self) { return self.connector.Accept(endpoint, context); });
}

wharf_status_t wharf_reject(wharf_worker_t* worker, wharf_endpoint_t endpoint) {
  return WithWorker(worker, [&](Worker& self) { return self.connector.Reject(endpoint); });
}

wharf_status_t wharf_close(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                           wharf_close_mode_t mode, void* context) {
  return WithWorker(worker, [&](Worker& self) {
    return self.connector.Close(endpoint, mode != WHARF_CLOSE_GRACEFUL, context);
  });
}

wharf_status_t wharf_endpoint_move(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                   const char* traffic_class, void* context) {
  return WithOpenEndpoint(worker, endpoint, [&](Worker& self, Endpoint& /*record*/) {
    Expect(traffic_class != nullptr, "the class is null");
    return self.connector.Move(EndpointTable::IndexOf(endpoint), traffic_class, {context});
  });
}

wharf_status_t wharf_endpoint_query(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                    wharf_endpoint_info_t* info) {
  return WithWorker(worker, [&](Worker& self) {
    wharf_endpoint_info_t found{};
    const wharf_status_t status = self.connector.Query(endpoint, found);
    if (status == WHARF_OK) {
      WriteInfo(found, info);
    }
    return status;
  });
}

wharf_status_t wharf_endpoint_set_context(wharf_worker_t* worker, wharf_endpoint_t endpoint,
                                          void* context) {
  return WithWorker(worker, [&](Worker& self) {
    if (self.connector.StatusOf(endpoint) == WHARF_ERR_BAD_ENDPOINT) {
      return WHARF_ERR_BAD_ENDPOINT;
    }
    self.endpoints.Find(endpoint)->context = context;
    return WHARF_OK;
  });
}

}  // extern "C"

}  // namespace wharf::client
