// The verbs of protection domains, memory regions and address handles.
#include <sys/stat.h>
#include <unistd.h>

#include "tests/softnic/queues.h"
#include "tests/softnic/world.h"

#undef ibv_reg_mr

namespace wharf::softnic {
namespace {

ibv_mr* AddMr(ibv_pd* pd, std::span<std::byte> memory, uint64_t iova, unsigned access,
              const char* verb, Mapping dmabuf = {}) {
  const auto lock = Lock(pd->context);
  Nic& nic = NicOf(pd->context);
  if (const int error = World::InjectedError(nic, verb)) {
    return FailWith<ibv_mr>(error);
  }
  constexpr unsigned kRemoteChange = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  if (memory.empty() || ((access & kRemoteChange) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0)) {
    return FailWith<ibv_mr>(EINVAL);
  }
  if (nic.kind == Kind::kEfa && (access & (kRemoteChange | IBV_ACCESS_REMOTE_READ)) != 0) {
    return FailWith<ibv_mr>(EOPNOTSUPP);
  }
  auto* mr = new Mr();
  mr->context = pd->context;
  mr->pd = pd;
  mr->addr = dmabuf ? nullptr : memory.data();
  mr->length = memory.size();
  mr->lkey = nic.world->NextNumber();
  mr->rkey = mr->lkey | kRemoteKeyBit;
  mr->of_pd = Use(static_cast<Pd*>(pd));
  mr->memory = memory.data();
  mr->iova = iova;
  mr->access = access;
  mr->dmabuf = std::move(dmabuf);
  return nic.mrs[mr->lkey] = mr;
}

}  // namespace

Mr* FindMr(const ibv_pd* pd, uint32_t key, uint64_t address, size_t length, unsigned access) {
  const std::map<uint32_t, Mr*>& mrs = NicOf(pd->context).mrs;
  const auto found = mrs.find(key);
  if (found == mrs.end()) {
    return nullptr;
  }
  Mr* mr = found->second;
  const bool within = length <= mr->length && address - mr->iova <= mr->length - length;
  return mr->pd == pd && within && (mr->access & access) == access ? mr : nullptr;
}

std::span<std::byte> RangeOf(const Mr& mr, uint64_t address, size_t length) {
  return {mr.memory + (address - mr.iova), length};
}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const auto lock = Lock(context);
  auto* pd = new Pd();
  pd->context = context;
  pd->of_context = Use(static_cast<Context*>(context));
  return pd;
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const auto lock = Lock(pd->context);
  return Destroy(NicOf(pd->context), static_cast<Pd*>(pd), "a PD");
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  return AddMr(pd, {static_cast<std::byte*>(addr), length}, iova, access, "ibv_reg_mr");
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<uintptr_t>(addr),
                          static_cast<unsigned>(access));
}

// Any file that can be mapped, such as a memfd, stands for a dma-buf. Only the NIC maps it.
ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                          int access) {
  struct stat file{};
  if (fstat(fd, &file) != 0) {
    return nullptr;
  }
  const auto size = static_cast<uint64_t>(file.st_size);
  if ((offset ^ iova) % static_cast<uint64_t>(getpagesize()) != 0 || length > size ||
      offset > size - length) {
    return FailWith<ibv_mr>(EINVAL);
  }
  Mapping mapping = Mapping::Shared(fd, offset + length, /*populate=*/false);
  if (!mapping) {
    return FailWith<ibv_mr>(EINVAL);
  }
  const std::span<std::byte> memory = mapping.bytes().subspan(offset);
  return AddMr(pd, memory, iova, static_cast<unsigned>(access), __func__, std::move(mapping));
}

int ibv_dereg_mr(ibv_mr* mr) {
  const auto lock = Lock(mr->context);
  Nic& nic = NicOf(mr->context);
  const uint32_t key = mr->lkey;
  const int refusal = Destroy(nic, static_cast<Mr*>(mr), "an MR");
  if (refusal == 0) {
    nic.mrs.erase(key);
  }
  return refusal;
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  const auto lock = Lock(pd->context);
  Nic& nic = NicOf(pd->context);
  Route route;
  int error = World::InjectedError(nic, __func__);
  error = error != 0 ? error : ResolveRoute(nic, *attr, route);
  if (error != 0) {
    return FailWith<ibv_ah>(error);
  }
  auto* ah = new Ah();
  ah->context = pd->context;
  ah->pd = pd;
  ah->of_pd = Use(static_cast<Pd*>(pd));
  ah->route = route;
  nic.ahs.insert(ah);
  ++nic.census.ahs_created;
  return ah;
}

int ibv_destroy_ah(ibv_ah* ah) {
  const auto lock = Lock(ah->context);
  Nic& nic = NicOf(ah->context);
  if (static_cast<Ah*>(ah)->users == 0) {
    nic.ahs.erase(ah);
  }
  return Destroy(nic, static_cast<Ah*>(ah), "an AH");
}

}  // extern "C"
}  // namespace wharf::softnic
