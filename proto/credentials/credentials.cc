#include "proto/credentials/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <initializer_list>
#include <memory>

#include "absl/strings/str_cat.h"

namespace wharf {
namespace {

// X.509 allows 64, and the serial number follows.
constexpr size_t kMaxNameBytes = 47;

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(kFree), kFree>>;

using Bio = Owned<BIO, BIO_free>;
using Certificate = Owned<X509, X509_free>;
using PrivateKey = Owned<EVP_PKEY, EVP_PKEY_free>;

struct Identity {
  PrivateKey key;
  Certificate certificate;
};

struct Extension {
  int nid;
  std::string value;
};

// Gives `subject` a key and a certificate. It may be its own issuer.
bool Issue(Identity& subject, const Identity& issuer, const std::string& name, int valid_days,
           std::initializer_list<Extension> extensions) {
  subject.key.reset(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  subject.certificate.reset(X509_new());
  X509* certificate = subject.certificate.get();
  uint64_t serial = 0;
  // Valid since yesterday, for nodes whose clocks are behind.
  const bool filled =
      subject.key && certificate != nullptr && X509_set_version(certificate, X509_VERSION_3) == 1 &&
      RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial) == 1 &&
      X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
      X509_time_adj_ex(X509_getm_notAfter(certificate), valid_days, 0, nullptr) != nullptr &&
      X509_set_pubkey(certificate, subject.key.get()) == 1;
  if (!filled) {
    return false;
  }

  // With the serial in the name, another cluster's node fails as "unknown issuer".
  const std::string unique_name =
      absl::StrCat(name.substr(0, kMaxNameBytes), " ", absl::Hex(serial));
  if (X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), NID_commonName, MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(unique_name.c_str()), -1,
                                 -1, 0) != 1 ||
      X509_set_issuer_name(certificate, X509_get_subject_name(issuer.certificate.get())) != 1) {
    return false;
  }

  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer.certificate.get(), certificate, nullptr, nullptr, 0);
  for (const auto& [nid, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, nid, value.c_str()));
    if (!extension || X509_add_ext(certificate, extension.get(), -1) != 1) {
      return false;
    }
  }
  return X509_sign(certificate, issuer.key.get(), EVP_sha256()) > 0;
}

template <typename Write, typename... Arguments>
bool ToPem(std::string& pem, Write write, Arguments... arguments) {
  const Bio bio(BIO_new(BIO_s_mem()));
  if (!bio || write(bio.get(), arguments...) != 1) {
    return false;
  }
  pem.resize(BIO_ctrl_pending(bio.get()));
  return BIO_read(bio.get(), pem.data(), static_cast<int>(pem.size())) > 0;
}

template <typename Read>
auto FromPem(const std::string& pem, Read read) {
  const Bio bio(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  // Without a callback, OpenSSL would ask the terminal for an encrypted key's password.
  pem_password_cb* no_password = [](char*, int, int, void*) { return -1; };
  return read(bio.get(), nullptr, no_password, nullptr);
}

void FreeAll(STACK_OF(X509_INFO) * items) { sk_X509_INFO_pop_free(items, X509_INFO_free); }

absl::Status OpenSslError() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  return absl::InternalError(absl::StrCat("OpenSSL failed: ", absl::NullSafeStringView(reason)));
}

absl::Status Invalid(const auto&... parts) {
  ERR_clear_error();
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

bool Export(const Identity& identity, std::string& certificate_pem, std::string& key_pem) {
  return ToPem(certificate_pem, PEM_write_bio_X509, identity.certificate.get()) &&
         ToPem(key_pem, PEM_write_bio_PrivateKey, identity.key.get(), nullptr, nullptr, 0, nullptr,
               nullptr);
}

absl::StatusOr<Credentials> IssueFor(const Authority& authority, const std::string& name,
                                     const char* dns_name, const char* usage, int valid_days) {
  const Identity issuer{PrivateKey(FromPem(authority.private_key_pem, PEM_read_bio_PrivateKey)),
                        Certificate(FromPem(authority.ca_pem, PEM_read_bio_X509))};
  if (!issuer.key || !issuer.certificate ||
      X509_check_private_key(issuer.certificate.get(), issuer.key.get()) != 1) {
    return Invalid(kCaKeyFile, " is not the unencrypted key of the first certificate in ", kCaFile);
  }
  Identity holder;
  Credentials credentials;
  credentials.ca_pem = authority.ca_pem;
  if (!Issue(holder, issuer, name, valid_days,
             {{NID_basic_constraints, "critical,CA:FALSE"},
              {NID_key_usage, "critical,digitalSignature"},
              {NID_ext_key_usage, usage},
              {NID_authority_key_identifier, "keyid"},
              {NID_subject_alt_name, absl::StrCat("DNS:", dns_name)}}) ||
      !Export(holder, credentials.certificate_pem, credentials.private_key_pem)) {
    return OpenSslError();
  }
  return credentials;
}

void FreeStack(STACK_OF(X509) * stack) { sk_X509_free(stack); }

absl::Time EarliestExpiry(const STACK_OF(X509) * chain) {
  absl::Time earliest = absl::InfiniteFuture();
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    std::tm time{};
    ASN1_TIME_to_tm(X509_get0_notAfter(sk_X509_value(chain, i)), &time);
    earliest = std::min(earliest, absl::FromTM(time, absl::UTCTimeZone()));
  }
  return earliest;
}

}  // namespace

absl::StatusOr<Authority> CreateAuthority() {
  Identity own;
  Authority authority;
  if (!Issue(own, own, "Wharf cluster", kDefaultValidDays,
             {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
              {NID_key_usage, "critical,keyCertSign"},
              {NID_subject_key_identifier, "hash"}}) ||
      !Export(own, authority.ca_pem, authority.private_key_pem)) {
    return OpenSslError();
  }
  return authority;
}

absl::StatusOr<Credentials> IssueCredentials(const Authority& authority,
                                             const std::string& node_name, int valid_days) {
  absl::StatusOr<Credentials> credentials =
      IssueFor(authority, node_name, kNodeCertificateName, "serverAuth,clientAuth", valid_days);
  const absl::Status checked =
      credentials.ok() ? CheckCredentials(*credentials).status() : credentials.status();
  return checked.ok() ? credentials : checked;
}

absl::StatusOr<Credentials> CreateCredentials(Credentials* for_operator) {
  const absl::StatusOr<Authority> authority = CreateAuthority();
  if (!authority.ok()) {
    return authority.status();
  }
  if (for_operator != nullptr) {
    absl::StatusOr<Credentials> issued = IssueFor(
        *authority, "Wharf operator", kOperatorCertificateName, "clientAuth", kDefaultValidDays);
    if (!issued.ok()) {
      return issued;
    }
    *for_operator = *std::move(issued);
  }
  return IssueCredentials(*authority, "Wharf node", kDefaultValidDays);
}

absl::StatusOr<absl::Time> CheckCredentials(const Credentials& credentials) {
  const Certificate certificate(FromPem(credentials.certificate_pem, PEM_read_bio_X509));
  if (!certificate) {
    return Invalid(kCertificateFile, " holds no PEM certificate");
  }
  const PrivateKey key(FromPem(credentials.private_key_pem, PEM_read_bio_PrivateKey));
  if (!key) {
    return Invalid(kPrivateKeyFile, " holds no unencrypted PEM private key");
  }
  if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    return Invalid(kPrivateKeyFile, " is not the key of ", kCertificateFile);
  }

  const Owned<STACK_OF(X509_INFO), FreeAll> authorities(
      FromPem(credentials.ca_pem, PEM_X509_INFO_read_bio));
  if (sk_X509_INFO_num(authorities.get()) <= 0) {
    return Invalid(kCaFile, " holds no PEM certificate");
  }
  const Owned<X509_STORE, X509_STORE_free> store(X509_STORE_new());
  if (!store || X509_VERIFY_PARAM_set1_host(X509_STORE_get0_param(store.get()),
                                            kNodeCertificateName, 0) != 1) {
    return OpenSslError();
  }
  for (int i = 0; i < sk_X509_INFO_num(authorities.get()); ++i) {
    X509_STORE_add_cert(store.get(), sk_X509_INFO_value(authorities.get(), i)->x509);
  }
  const Owned<STACK_OF(X509_INFO), FreeAll> sent(
      FromPem(credentials.certificate_pem, PEM_X509_INFO_read_bio));
  const Owned<STACK_OF(X509), FreeStack> intermediates(sk_X509_new_null());
  for (int i = 1; i < sk_X509_INFO_num(sent.get()); ++i) {
    if (X509* next = sk_X509_INFO_value(sent.get(), i)->x509) {
      sk_X509_push(intermediates.get(), next);
    }
  }
  absl::Time expiry;
  for (const int purpose : {X509_PURPOSE_SSL_CLIENT, X509_PURPOSE_SSL_SERVER}) {
    const Owned<X509_STORE_CTX, X509_STORE_CTX_free> context(X509_STORE_CTX_new());
    if (!context ||
        X509_STORE_CTX_init(context.get(), store.get(), certificate.get(), intermediates.get()) !=
            1 ||
        X509_STORE_CTX_set_purpose(context.get(), purpose) != 1) {
      return OpenSslError();
    }
    if (X509_verify_cert(context.get()) != 1) {
      return Invalid(kCertificateFile, " is not a certificate for \"", kNodeCertificateName,
                     "\" under ", kCaFile, ": ",
                     X509_verify_cert_error_string(X509_STORE_CTX_get_error(context.get())));
    }
    expiry = EarliestExpiry(X509_STORE_CTX_get0_chain(context.get()));
  }
  return expiry;
}

}  // namespace wharf
