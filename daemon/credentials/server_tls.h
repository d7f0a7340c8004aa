// Mutual TLS for a gRPC server whose credentials can change. gRPC's C++ API has no stable way to
// do that, so this wraps its C API.
#ifndef WHARF_DAEMON_CREDENTIALS_SERVER_TLS_H_
#define WHARF_DAEMON_CREDENTIALS_SERVER_TLS_H_

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>

#include <cstdlib>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "daemon/credentials/credentials.h"

namespace wharf::daemon {

// It must outlive its server.
class ServerTls final : public grpc::ServerCredentials {
 public:
  // Calls are served only for a client whose certificate has the DNS name `client_name`.
  ServerTls(CredentialsSource source, const std::string& client_name)
      : source_(std::move(source)),
        client_name_(client_name),
        refusal_("this port needs a certificate for \"" + client_name + "\"") {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {
    std::abort();  // CheckClient() has that place.
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY, Fetch, this));
    grpc_server_credentials_set_auth_metadata_processor(credentials, {CheckClient, nullptr, this});
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  static grpc_ssl_certificate_config_reload_status Fetch(
      void* context, grpc_ssl_server_certificate_config** config) {
    ServerTls& self = *static_cast<ServerTls*>(context);
    const std::scoped_lock lock(self.mutex_);
    const Credentials& now = self.given_;
    if (const Credentials before = std::exchange(self.given_, self.source_()); before == now) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const grpc_ssl_pem_key_cert_pair own{now.private_key_pem.c_str(), now.certificate_pem.c_str()};
    *config = grpc_ssl_server_certificate_config_create(now.ca_pem.c_str(), &own, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  static void CheckClient(void* context, grpc_auth_context* client, const grpc_metadata*, size_t,
                          grpc_process_auth_metadata_done_cb done, void* call) {
    const ServerTls& self = *static_cast<ServerTls*>(context);
    grpc_auth_property_iterator names =
        grpc_auth_context_find_properties_by_name(client, GRPC_PEER_DNS_PROPERTY_NAME);
    while (const grpc_auth_property* name = grpc_auth_property_iterator_next(&names)) {
      if (std::string_view(name->value, name->value_length) == self.client_name_) {
        done(call, nullptr, 0, nullptr, 0, GRPC_STATUS_OK, nullptr);
        return;
      }
    }
    done(call, nullptr, 0, nullptr, 0, GRPC_STATUS_PERMISSION_DENIED, self.refusal_.c_str());
  }

  const CredentialsSource source_;
  const std::string client_name_;
  const std::string refusal_;
  std::mutex mutex_;
  Credentials given_;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_CREDENTIALS_SERVER_TLS_H_
