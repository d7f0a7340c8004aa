// Messages, remote memory and atomics, on one node and between two.
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include <span>
#include <vector>

#include "tests/client/libfabric/party.h"
#include "tests/support/bytes.h"

namespace wharf::test {
namespace {

using Data = std::vector<std::byte>;

constexpr size_t kSizes[] = {0, 8, 16 * kKiB, 16 * kKiB + 1, kMiB + 3};
constexpr uint64_t kRemote = FI_REMOTE_READ | FI_REMOTE_WRITE;

class Transfers : public testing::TestWithParam<std::string> {
 protected:
  static Node& FarNode() {
    return GetParam() == "OneNode" ? Cluster::nodes().first() : Cluster::nodes().second();
  }

  Result Sent() { return Next(a_.tx, {&b_}); }
  Result Received() { return Next(b_.rx, {&a_}); }

  void Send(uint64_t tag, std::span<std::byte> data, uint64_t flags = 0) {
    const iovec part{data.data(), data.size()};
    const fi_msg_tagged message{&part, nullptr, 1, to_b_, tag, 0, &context_, 77};
    Must(Retry([&] { return fi_tsendmsg(a_.ep(), &message, flags); }));
  }
  void Post(uint64_t tag, std::span<std::byte> buffer, uint64_t flags = 0) {
    const iovec part{buffer.data(), buffer.size()};
    const fi_msg_tagged message{&part, nullptr, 1, to_a_, tag, 0, &context_, 0};
    Must(fi_trecvmsg(b_.ep(), &message, flags));
  }
  // Peeks until the message has come.
  Result Peek(uint64_t tag, uint64_t flags = 0) {
    Result result;
    Must(Retry([&] {
      Post(tag, {}, FI_PEEK | flags);
      result = Received();
      return result.err == FI_ENOMSG ? -FI_EAGAIN : 0;
    }));
    return result;
  }
  // The error with which an operation of the first party ends.
  template <typename Call>
  int ErrorOf(Call call) {
    Must(Retry(call));
    return Sent().err;
  }

  fi_context context_{};
  Party a_{Cluster::nodes().first()};
  Party b_{FarNode()};
  const fi_addr_t to_self_ = a_.Insert(a_);
  const fi_addr_t to_b_ = a_.Insert(b_);
  const fi_addr_t to_a_ = b_.Insert(a_);
};
INSTANTIATE_TEST_SUITE_P(, Transfers, testing::Values("OneNode", "Tcp"),
                         [](const auto& info) { return info.param; });

TEST_P(Transfers, AMessageArrivesWithItsTagDataAndSource) {
  for (const size_t size : kSizes) {
    Data data = Pattern(size, size);
    Data buffer(size);
    Post(5, buffer);
    Send(5, data, FI_REMOTE_CQ_DATA);
    const Result received = Received();
    EXPECT_EQ(received.op_context, &context_);
    EXPECT_EQ(received.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
    EXPECT_EQ(received.len, size);
    EXPECT_EQ(received.tag, 5);
    EXPECT_EQ(received.data, 77);
    EXPECT_EQ(received.source, to_a_);
    EXPECT_TRUE(SameBytes(buffer, data));
    EXPECT_EQ(Sent().flags, FI_TAGGED | FI_SEND);
  }
}

TEST_P(Transfers, TaggedAndUntaggedMessagesNeverMatchEachOther) {
  char tagged = 0;
  std::array<char, 2> plain{};
  const iovec halves[] = {{&plain[1], 1}, {plain.data(), 1}};
  Must(fi_trecv(b_.ep(), &tagged, 1, nullptr, FI_ADDR_UNSPEC, 0, UINT64_MAX, nullptr));
  Must(Retry([&] { return fi_inject(a_.ep(), "ab", 2, to_b_); }));
  Must(fi_tinject(a_.ep(), "t", 1, to_b_, INT64_MAX));
  EXPECT_EQ(Received().tag, INT64_MAX);
  EXPECT_EQ(tagged, 't');
  Must(fi_recvv(b_.ep(), halves, nullptr, 2, FI_ADDR_UNSPEC, nullptr));
  EXPECT_EQ(Received().flags, FI_MSG | FI_RECV);
  EXPECT_EQ(plain, (std::array{'b', 'a'}));
  EXPECT_TRUE(IsEmpty(a_.tx));
}

TEST_P(Transfers, ADirectedReceiveTakesOnlyItsPeersMessagesInWhateverClass) {
  const Party c(Cluster::nodes().first(),
                {.hints = [](fi_info& hints) { hints.tx_attr->tclass = FI_TC_BULK_DATA; }});
  char from_c = 0;
  Must(fi_trecv(b_.ep(), &from_c, 1, nullptr, b_.Insert(c), 1, 0, nullptr));
  Send(1, {});
  EXPECT_EQ(Peek(1).source, to_a_);
  const fi_addr_t to_b = c.Insert(b_);
  Must(Retry([&] { return fi_tinject(c.ep(), "c", 1, to_b, 1); }));
  EXPECT_EQ(Received().source, to_a_ + 1);
  EXPECT_EQ(from_c, 'c');
}

TEST_P(Transfers, AFirstSendNeedsNoProgressAtThePeerAndOutlivesItsSender) {
  Data data = Pattern(8, 1);
  Send(1, data);
  EXPECT_EQ(Next(a_.tx).err, 0);
  a_.endpoint.reset();
  Data buffer(8);
  Post(1, buffer);
  EXPECT_EQ(Next(b_.rx).err, 0);
  EXPECT_TRUE(SameBytes(buffer, data));
}

TEST_P(Transfers, AnEndpointSendsToItself) {
  Data data = Pattern(kMiB, 1);
  Data buffer(kMiB);
  Must(fi_recv(a_.ep(), buffer.data(), kMiB, nullptr, to_self_, nullptr));
  Must(Retry([&] { return fi_send(a_.ep(), data.data(), kMiB, nullptr, to_self_, nullptr); }));
  EXPECT_EQ(Next(a_.rx).source, to_self_);
  EXPECT_TRUE(SameBytes(buffer, data));
}

TEST_P(Transfers, ASenderThatOutrunsItsPeerIsHeldBackAndKeepsItsOrder) {
  uint64_t sent = 0;
  const auto send = [&] { return fi_tinjectdata(a_.ep(), nullptr, 0, sent, to_b_, 1); };
  Must(Retry(send));
  for (++sent; send() == 0;) {
    ++sent;
  }
  Must(Retry(send, {&b_}));
  for (uint64_t expected = 0; expected <= sent; ++expected) {
    Post(1, {});
    ASSERT_EQ(Received().data, expected);
  }
}

TEST_P(Transfers, AMessageIsPeekedClaimedOrDiscarded) {
  for (const size_t size : kSizes) {
    Post(1, {}, FI_PEEK);
    EXPECT_EQ(Received().err, FI_ENOMSG);
    Data data = Pattern(size, size);
    for (const uint64_t tag : {1U, 2U, 3U}) {
      Send(tag, data);
    }
    EXPECT_EQ(Peek(1).len, size);
    EXPECT_EQ(Peek(1, FI_DISCARD).len, size);
    EXPECT_EQ(Peek(2, FI_CLAIM).tag, 2);
    Post(0, {}, FI_CLAIM | FI_DISCARD);
    const Result discarded = Received();
    EXPECT_EQ(discarded.err, 0);
    EXPECT_EQ(discarded.tag, 2);
    EXPECT_EQ(Peek(3, FI_CLAIM).len, size);
    Post(3, {}, FI_PEEK);
    EXPECT_EQ(Received().err, FI_ENOMSG);
    Data buffer(size);
    Post(0, buffer, FI_CLAIM);
    EXPECT_EQ(Received().tag, 3);
    EXPECT_TRUE(SameBytes(buffer, data));
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(Sent().err, 0);
    }
  }
}

TEST_P(Transfers, TruncationAndCancellationAreErrors) {
  Data data = Pattern(100, 1);
  Data buffer(30);
  Post(1, buffer);
  Send(1, data);
  const Result truncated = Received();
  EXPECT_EQ(truncated.err, FI_ETRUNC);
  EXPECT_EQ(truncated.len, 30);
  EXPECT_EQ(truncated.olen, 70);

  Post(1, buffer);
  EXPECT_EQ(fi_cancel(&b_.ep()->fid, &context_), 0);
  const Result cancelled = Received();
  EXPECT_EQ(cancelled.err, FI_ECANCELED);
  EXPECT_EQ(cancelled.op_context, &context_);
  EXPECT_EQ(fi_cancel(&b_.ep()->fid, &context_), -FI_ENOENT);
}

TEST_P(Transfers, DeliveryCompletesAtArrivalAndMatchAtTheReceive) {
  Data data = Pattern(8, 1);
  const Data original = data;
  Send(1, data, FI_MATCH_COMPLETE | FI_INJECT);
  data.assign(8, std::byte{0});
  Send(2, data, FI_DELIVERY_COMPLETE);
  EXPECT_TRUE(IsEmpty(a_.tx));
  EXPECT_EQ(Sent().err, 0);
  EXPECT_TRUE(IsEmpty(a_.tx));
  Post(1, data);
  EXPECT_EQ(Sent().err, 0);
  EXPECT_TRUE(SameBytes(data, original));
}

TEST_P(Transfers, APeersExitFailsWhatWaitsForItUntilItsAddressIsReplaced) {
  Send(1, {});
  Peek(1);
  Post(2, {});
  a_.endpoint.reset();
  EXPECT_EQ(Received().err, FI_ECONNRESET);
  Post(2, {}, FI_PEEK);
  EXPECT_EQ(Received().err, FI_ECONNRESET);
  EXPECT_EQ(Retry([&] { return fi_inject(b_.ep(), "", 0, to_a_); }), -FI_ECONNRESET);

  fi_addr_t address = to_a_;
  Must(fi_av_remove(b_.av.get(), &address, 1, 0));
  EXPECT_EQ(fi_inject(b_.ep(), "", 0, to_a_), -FI_EINVAL);
  const FabricName gone = a_.name;
  a_.OpenEndpoint();
  ASSERT_EQ(b_.Insert(a_), to_a_);
  Post(2, {});
  Send(2, {});
  EXPECT_EQ(Received().err, 0);

  Must(fi_av_insert(b_.av.get(), gone.data(), 1, &address, 0, nullptr));
  EXPECT_EQ(Retry([&] { return fi_inject(b_.ep(), "", 0, address); }), -FI_EHOSTUNREACH);
}

TEST_P(Transfers, RegisteredMemoryIsWrittenAndRead) {
  for (const size_t size : kSizes) {
    Data memory(size + 5);
    const Owned<fid_mr> region = b_.Register(memory.data(), memory.size(), kRemote, 42);
    Data data = Pattern(size, size);
    Must(Retry([&] { return fi_write(a_.ep(), data.data(), size, nullptr, to_b_, 5, 42, &data); }));
    const Result written = Sent();
    EXPECT_EQ(written.op_context, &data);
    EXPECT_EQ(written.flags, FI_RMA | FI_WRITE);
    EXPECT_TRUE(SameBytes(std::span(memory).subspan(5), data));

    Data buffer(size);
    const iovec parts[] = {{buffer.data(), size / 2}, {buffer.data() + size / 2, size - size / 2}};
    Must(fi_readv(a_.ep(), parts, nullptr, 2, to_b_, 5, 42, nullptr));
    EXPECT_EQ(Sent().flags, FI_RMA | FI_READ);
    EXPECT_TRUE(SameBytes(buffer, data));
  }
}

TEST_P(Transfers, InjectedWritesAreCopiedAndTheirDataCompletesAtTheTarget) {
  // More than fit in the rings, so that most are sent after their calls.
  constexpr size_t kCount = 64;
  constexpr size_t kSize = 16 * kKiB;
  const Data expected = Pattern(kCount * kSize, 1);
  Data memory(expected.size());
  const Owned<fid_mr> region = b_.Register(memory.data(), memory.size(), kRemote, 1);
  Data data(kSize);
  for (size_t offset = 0; offset < memory.size(); offset += kSize) {
    std::copy_n(&expected[offset], kSize, data.begin());
    Must(Retry([&] { return fi_inject_write(a_.ep(), data.data(), kSize, to_b_, offset, 1); }));
  }
  Must(fi_inject_writedata(a_.ep(), expected.data(), 3, 99, to_b_, 0, 1));
  const Result landed = Received();
  EXPECT_EQ(landed.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
  EXPECT_EQ(landed.data, 99);
  EXPECT_EQ(landed.len, 3);
  // Writes are unordered.
  EXPECT_TRUE(Eventually([&] { return IsEmpty(a_.tx) && IsEmpty(b_.rx) && memory == expected; }));
}

TEST_P(Transfers, AWriteWithDataWaitsForNoOtherOperationAndSharesNoFailure) {
  uint64_t word = 0;
  const Owned<fid_mr> region = b_.Register(&word, 8, FI_REMOTE_WRITE, 1);
  Send(1, {}, FI_MATCH_COMPLETE);
  Must(fi_inject_write(a_.ep(), "stale", 5, to_b_, 0, 2));
  Must(fi_inject_writedata(a_.ep(), nullptr, 0, 99, to_b_, 0, 1));
  EXPECT_EQ(Received().data, 99);
  EXPECT_EQ(Sent().err, FI_EKEYREJECTED);

  const uint64_t one = 1;
  Must(fi_atomic(a_.ep(), &one, 1, nullptr, to_b_, 0, 1, FI_UINT64, FI_SUM, nullptr));
  EXPECT_EQ(Sent().err, 0);
  EXPECT_EQ(word, 1);
}

TEST_P(Transfers, AQueueThatIsNeverEmptyStillMakesProgress) {
  char byte = 0;
  const Owned<fid_mr> region = a_.Register(&byte, 1, FI_REMOTE_WRITE, 1);
  Send(1, {});
  Must(Retry([&] { return fi_inject_write(b_.ep(), "w", 1, to_a_, 0, 1); }));
  // Another endpoint of the queue keeps it from running empty.
  const Owned<fid_ep> served = std::move(a_.endpoint);
  a_.OpenEndpoint();
  const fi_msg_tagged peek{nullptr, nullptr, 0, FI_ADDR_UNSPEC, 1, 0, &context_, 0};
  EXPECT_TRUE(Eventually([&] {
    Must(fi_trecvmsg(a_.ep(), &peek, FI_PEEK));
    return Next(a_.rx).err == FI_ENOMSG && byte == 'w';
  }));
}

TEST_P(Transfers, AnAccessNeedsItsKeyItsRightAndItsRange) {
  uint64_t word = 1;
  uint64_t local = 2;
  Owned<fid_mr> region = b_.Register(&word, 8, FI_REMOTE_READ, 1);
  const auto read = [&](uint64_t offset, uint64_t key) {
    return ErrorOf([&] { return fi_read(a_.ep(), &local, 8, nullptr, to_b_, offset, key, &word); });
  };
  EXPECT_EQ(ErrorOf([&] { return fi_inject_write(a_.ep(), &local, 8, to_b_, 0, 1); }), FI_EACCES);
  EXPECT_EQ(
      ErrorOf([&] { return fi_inject_atomic(a_.ep(), &local, 1, to_b_, 0, 1, FI_UINT64, FI_SUM); }),
      FI_EACCES);
  EXPECT_EQ(read(1, 1), FI_EACCES);
  EXPECT_EQ(read(0, 2), FI_EKEYREJECTED);
  EXPECT_EQ(read(0, 1), 0);
  EXPECT_EQ(local, 1);
  region.reset();
  EXPECT_EQ(read(0, 1), FI_EKEYREJECTED);
}

TEST_P(Transfers, AtomicsWorkOnWordsOfBothSizes) {
  const auto check = [&]<typename Word>(Word /*zero*/, fi_datatype type) {
    std::array<Word, 2> words = {10, 0};
    const Owned<fid_mr> region = b_.Register(&words, sizeof words, kRemote, 1);
    const auto fetch = [&](fi_op op, Word operand, Word expected = 0) {
      Word previous = 0;
      const int error = ErrorOf([&] {
        return op == FI_CSWAP
                   ? fi_compare_atomic(a_.ep(), &operand, 1, nullptr, &expected, nullptr, &previous,
                                       nullptr, to_b_, 0, 1, type, op, nullptr)
                   : fi_fetch_atomic(a_.ep(), &operand, 1, nullptr, &previous, nullptr, to_b_, 0, 1,
                                     type, op, nullptr);
      });
      EXPECT_EQ(error, 0);
      return previous;
    };
    EXPECT_EQ(fetch(FI_SUM, -3), 10);
    EXPECT_EQ(fetch(FI_ATOMIC_READ, 100), 7);
    EXPECT_EQ(fetch(FI_BAND, 0b1110), 7);
    EXPECT_EQ(fetch(FI_BOR, 0b1010), 0b0110);
    EXPECT_EQ(fetch(FI_BXOR, 0b0011), 0b1110);
    EXPECT_EQ(fetch(FI_ATOMIC_WRITE, -20), 0b1101);
    EXPECT_EQ(fetch(FI_CSWAP, 30, 19), -20);
    EXPECT_EQ(fetch(FI_CSWAP, 30, -20), -20);
    const Word one = 1;
    Must(fi_atomic(a_.ep(), &one, 1, nullptr, to_b_, 0, 1, type, FI_SUM, nullptr));
    EXPECT_EQ(Sent().flags, FI_ATOMIC | FI_WRITE);
    EXPECT_EQ(words, (std::array<Word, 2>{31, 0}));
  };
  check(int32_t{}, FI_INT32);
  check(int64_t{}, FI_INT64);

  size_t count = 0;
  const int64_t ones[] = {1, 1};
  EXPECT_EQ(fi_compare_atomicvalid(a_.ep(), FI_UINT64, FI_CSWAP, &count), 0);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(fi_atomicvalid(a_.ep(), FI_FLOAT, FI_SUM, &count), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_inject_atomic(a_.ep(), ones, 1, to_b_, 0, 1, FI_INT64, FI_MAX), -FI_EOPNOTSUPP);
  EXPECT_EQ(fi_inject_atomic(a_.ep(), ones, 2, to_b_, 0, 1, FI_INT64, FI_SUM), -FI_EINVAL);
}

}  // namespace
}  // namespace wharf::test
