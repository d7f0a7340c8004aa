// What each call of control.proto does. ControlServer decides who may make it.
#ifndef WHARF_DAEMON_CONTROL_SERVICES_H_
#define WHARF_DAEMON_CONTROL_SERVICES_H_

#include <memory>

#include "daemon/control/control_server.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace wharf::daemon {

enum class Audience { kAnyUser, kAdministrators };

// `node` outlives them.
std::unique_ptr<grpc::Service> MakeControlService(const ControlServer::Options& node,
                                                  Audience audience);
std::unique_ptr<grpc::Service> MakeAdminService(const ControlServer::Options& node);

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CONTROL_SERVICES_H_
