#include "daemon/credentials/credentials.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "absl/time/clock.h"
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
  std::string LoadResult() const { return Open().status().ToString(); }
  absl::StatusOr<std::shared_ptr<LiveCredentials>> Open() const {
    return LiveCredentials::Open("node.credentials", directory_.path());
  }

  const test::TempDir directory_;
  const Credentials ours_ = CreateCredentials().value();
  const Credentials theirs_ = CreateCredentials().value();
};

TEST_F(CredentialsTest, NewOnesLoad) { EXPECT_EQ(Open().value()->Get(), ours_); }

TEST_F(CredentialsTest, NewFilesTakeEffectOnceAllAreThere) {
  const std::shared_ptr<LiveCredentials> live = Open().value();
  Write(kPrivateKeyFile, theirs_.private_key_pem);
  Write(kCertificateFile, theirs_.certificate_pem);
  EXPECT_EQ(live->Get(), ours_);
  EXPECT_THAT(live->GetReport().problem, HasSubstr("under ca.pem"));
  Write(kCaFile, theirs_.ca_pem);
  EXPECT_EQ(live->Get(), theirs_);
  EXPECT_EQ(live->GetReport().problem, "");
}

TEST(AuthorityTest, IssuesForAsLongAsAskedAndOnlyWithItsOwnKey) {
  Authority authority = CreateAuthority().value();
  const Credentials node = IssueCredentials(authority, std::string(200, 'n'), 3).value();
  EXPECT_LT(absl::AbsDuration(CheckCredentials(node).value() - absl::Now() - absl::Hours(72)),
            absl::Hours(1));
  EXPECT_THAT(IssueCredentials(authority, "n", -1).status().ToString(), HasSubstr("expired"));
  authority.private_key_pem = node.private_key_pem;
  EXPECT_THAT(IssueCredentials(authority, "n", 3).status().ToString(), HasSubstr("ca.key is not"));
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
