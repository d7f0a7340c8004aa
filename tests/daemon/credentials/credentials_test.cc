#include "daemon/credentials/credentials.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "tests/support/files.h"

namespace wharf::daemon {
namespace {

using testing::HasSubstr;

class CredentialsTest : public testing::Test {
 protected:
  CredentialsTest() {
    Write(kCaFile, ours_.ca_pem);
    Write(kCertificateFile, ours_.certificate_pem);
    Write(kPrivateKeyFile, ours_.private_key_pem);
  }

  void Write(const char* name, const std::string& pem) { test::WriteFile(directory_ / name, pem); }
  std::string LoadResult() const { return LoadCredentials(directory_.path()).status().ToString(); }

  const test::TempDir directory_;
  const Credentials ours_ = CreateCredentials().value();
  const Credentials theirs_ = CreateCredentials().value();
};

TEST_F(CredentialsTest, NewOnesLoad) {
  const Credentials loaded = LoadCredentials(directory_.path()).value();
  EXPECT_EQ(loaded.ca_pem, ours_.ca_pem);
  EXPECT_EQ(loaded.certificate_pem, ours_.certificate_pem);
  EXPECT_EQ(loaded.private_key_pem, ours_.private_key_pem);
}

TEST_F(CredentialsTest, AuthorityMustBeAmongThoseTrusted) {
  Write(kCaFile, theirs_.ca_pem);
  EXPECT_THAT(LoadResult(), HasSubstr("unable to get local issuer certificate"));
  Write(kCaFile, theirs_.ca_pem + ours_.ca_pem);
  EXPECT_EQ(LoadResult(), "OK");
}

TEST_F(CredentialsTest, KeyMustMatchTheCertificate) {
  Write(kPrivateKeyFile, theirs_.private_key_pem);
  EXPECT_THAT(LoadResult(), HasSubstr("node.key is not the key of node.pem"));
}

TEST_F(CredentialsTest, DamagedFileIsNamed) {
  Write(kCaFile, "");
  EXPECT_THAT(LoadResult(), HasSubstr("ca.pem holds no"));
  Write(kPrivateKeyFile, ours_.certificate_pem);
  EXPECT_THAT(LoadResult(), HasSubstr("node.key holds no"));
  Write(kCertificateFile, ours_.certificate_pem.substr(0, 100));
  EXPECT_THAT(LoadResult(), HasSubstr("node.pem holds no"));
}

TEST_F(CredentialsTest, MissingFileIsNamedWithTheWayOut) {
  std::filesystem::remove(directory_ / kPrivateKeyFile);
  EXPECT_THAT(LoadResult(), HasSubstr("node.key: No such file"));
  EXPECT_THAT(LoadResult(), HasSubstr("wharfctl credentials create"));
}

}  // namespace
}  // namespace wharf::daemon
