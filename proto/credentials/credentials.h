// What makes a node a member of a cluster: wharfctl writes it, and wharfd reads it.
#ifndef WHARF_PROTO_CREDENTIALS_CREDENTIALS_H_
#define WHARF_PROTO_CREDENTIALS_CREDENTIALS_H_

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace wharf {

// The DNS name in every node's certificate. It proves membership, whatever address was dialled.
inline constexpr const char* kNodeCertificateName = "wharf-node";
// The one in the certificate of an operator who administers nodes from another machine.
inline constexpr const char* kOperatorCertificateName = "wharf-operator";

// The files of a credentials directory.
inline constexpr const char* kCaFile = "ca.pem";
inline constexpr const char* kCertificateFile = "node.pem";
inline constexpr const char* kPrivateKeyFile = "node.key";
inline constexpr const char* kOperatorCertificateFile = "operator.pem";
inline constexpr const char* kOperatorKeyFile = "operator.key";
// Beside ca.pem, in an authority's directory.
inline constexpr const char* kCaKeyFile = "ca.key";

inline constexpr size_t kMaxPemBytes = size_t{1} << 20;
inline constexpr int kDefaultValidDays = 3650;

struct Credentials {
  bool operator==(const Credentials&) const = default;

  std::string ca_pem;
  std::string certificate_pem;
  std::string private_key_pem;
};

// A new cluster: an authority and one node certificate, valid for ten years. The authority's key
// is discarded, so a node cannot issue certificates. Fills in `for_operator`, if given, from the
// same authority.
absl::StatusOr<Credentials> CreateCredentials(Credentials* for_operator = nullptr);

struct Authority {
  std::string ca_pem;  // Those that nodes are to trust, its own first.
  std::string private_key_pem;
};

// For a cluster in which each node has a certificate of its own. Valid for ten years.
absl::StatusOr<Authority> CreateAuthority();
absl::StatusOr<Credentials> IssueCredentials(const Authority& authority,
                                             const std::string& node_name, int valid_days);

// Until when a peer with the same authority would accept these, as a client and as a server; or why
// it would not now. The certificate may be followed by those of intermediate authorities.
absl::StatusOr<absl::Time> CheckCredentials(const Credentials& credentials);

}  // namespace wharf

#endif  // WHARF_PROTO_CREDENTIALS_CREDENTIALS_H_
