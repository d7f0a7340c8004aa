/* Checks what an MPI library does with its transport, on two or more ranks.
 *
 *   mpi_program [threads]
 *
 * Threads have a run of their own, since asking for them changes how the library uses it. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) Check(condition, #condition, __LINE__)

/* In ints. The longest waits at its sender. */
static const int kLengths[] = {1, 1000, 100000};
enum { kLongest = 100000, kThreads = 3 };

static int rank, size, left, right;

static void Check(int holds, const char* condition, int line) {
  if (!holds) {
    fprintf(stderr, "rank %d, line %d: %s is false\n", rank, line, condition);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

static int* Zeroed(int count) {
  int* numbers = calloc((size_t)count, sizeof(int));
  CHECK(numbers != NULL);
  return numbers;
}

static int* Counting(int first, int count) {
  int* numbers = Zeroed(count);
  for (int i = 0; i < count; ++i) numbers[i] = first + i;
  return numbers;
}

static int Counts(const int* numbers, int first, int count) {
  for (int i = 0; i < count; ++i) {
    if (numbers[i] != first + i) return 0;
  }
  return 1;
}

static void Collectives(MPI_Comm comm, int length) {
  int me = 0;
  int all = 0;
  MPI_Comm_rank(comm, &me);
  MPI_Comm_size(comm, &all);
  int* out = Counting(me, all * length);
  int* in = Zeroed(all * length);

  MPI_Alltoall(out, length, MPI_INT, in, length, MPI_INT, comm);
  for (int from = 0; from < all; ++from) {
    CHECK(Counts(in + from * length, from + me * length, length));
  }
  MPI_Request request;
  MPI_Iallgather(out, length, MPI_INT, in, length, MPI_INT, comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int from = 0; from < all; ++from) CHECK(Counts(in + from * length, from, length));
  MPI_Allreduce(out, in, length, MPI_INT, MPI_SUM, comm);
  for (int i = 0; i < length; ++i) CHECK(in[i] == all * i + all * (all - 1) / 2);
  MPI_Bcast(out, length, MPI_INT, all - 1, comm);
  CHECK(Counts(out, all - 1, length));
  free(out);
  free(in);
}

/* Everyone sends to everyone, and each sender's messages must come in order. */
static void Wildcards(int length) {
  enum { kRounds = 3 };
  int* out = Counting(rank, length);
  int* in = Zeroed(length);
  int* next_tag = Zeroed(size);
  MPI_Request* sends = calloc((size_t)size * kRounds, sizeof(MPI_Request));
  for (int i = 0; i < kRounds * size; ++i) {
    MPI_Isend(out, length, MPI_INT, i % size, i / size, MPI_COMM_WORLD, &sends[i]);
  }
  for (int i = 0; i < kRounds * size; ++i) {
    MPI_Status status;
    MPI_Recv(in, length, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    CHECK(status.MPI_TAG == next_tag[status.MPI_SOURCE]++);
    CHECK(Counts(in, status.MPI_SOURCE, length));
  }
  MPI_Waitall(kRounds * size, sends, MPI_STATUSES_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  free(out);
  free(in);
  free(next_tag);
  free(sends);
}

static void Probes(int length) {
  int* out = Counting(rank, length);
  int* in = Zeroed(length);
  MPI_Request send;
  MPI_Isend(out, length, MPI_INT, right, 7, MPI_COMM_WORLD, &send);
  MPI_Status status;
  int count = 0;
  MPI_Probe(MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, &status);
  MPI_Get_count(&status, MPI_INT, &count);
  CHECK(status.MPI_SOURCE == left && count == length);
  MPI_Message message;
  MPI_Mprobe(left, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
  int found = 1;
  MPI_Iprobe(left, 7, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  CHECK(status.MPI_TAG == 7 && !found);
  MPI_Mrecv(in, length, MPI_INT, &message, MPI_STATUS_IGNORE);
  CHECK(Counts(in, left, length));
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  free(out);
  free(in);
}

static void SynchronousSends(int length) {
  int* out = Counting(rank, length);
  int* in = Zeroed(length);
  MPI_Request send;
  MPI_Issend(out, length, MPI_INT, right, 8, MPI_COMM_WORLD, &send);
  MPI_Barrier(MPI_COMM_WORLD);
  int done = 1;
  MPI_Test(&send, &done, MPI_STATUS_IGNORE);
  CHECK(!done);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Recv(in, length, MPI_INT, left, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&send, MPI_STATUS_IGNORE);
  CHECK(Counts(in, left, length));
  free(out);
  free(in);
}

static void Cancellation(void) {
  int unsent = 0;
  MPI_Request receive;
  MPI_Status status;
  MPI_Irecv(&unsent, 1, MPI_INT, left, 9, MPI_COMM_WORLD, &receive);
  MPI_Cancel(&receive);
  MPI_Wait(&receive, &status);
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  CHECK(cancelled);
}

static void OneSided(int length) {
  int* out = Counting(rank, length);
  int* in = Zeroed(length);
  int* exposed = Zeroed(length + 1); /* The last is a counter. */
  MPI_Win window;
  MPI_Win_create(exposed, (MPI_Aint)sizeof(int) * (length + 1), sizeof(int), MPI_INFO_NULL,
                 MPI_COMM_WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, length, MPI_INT, right, 0, length, MPI_INT, window);
  MPI_Win_fence(0, window);
  CHECK(Counts(exposed, left, length));
  MPI_Get(in, length, MPI_INT, right, 0, length, MPI_INT, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  CHECK(Counts(in, rank, length));

  const int one = 1;
  int ticket = -1;
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
  MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, length, MPI_SUM, window);
  MPI_Win_unlock(0, window);
  int tickets = 1 << ticket;
  MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD);
  CHECK(tickets == (1 << size) - 1);
  MPI_Win_free(&window);
  free(out);
  free(in);
  free(exposed);
}

static void* PassAround(void* argument) {
  const int tag = *(const int*)argument;
  int* in = Zeroed(kLongest);
  for (int round = 0; round < 12; ++round) {
    const int length = kLengths[round % 3];
    int* out = Counting(rank + tag + round, length);
    MPI_Sendrecv(out, length, MPI_INT, right, tag, in, length, MPI_INT, left, tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(Counts(in, left + tag + round, length));
    free(out);
  }
  free(in);
  return NULL;
}

static void Threads(void) {
  pthread_t threads[kThreads];
  int* tags = Counting(0, kThreads);
  for (int i = 0; i < kThreads; ++i) {
    CHECK(pthread_create(&threads[i], NULL, PassAround, &tags[i]) == 0);
  }
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  free(tags);
}

static void OneThread(void) {
  MPI_Comm half;
  MPI_Comm_split(MPI_COMM_WORLD, rank < size / 2, -rank, &half);
  for (size_t i = 0; i < sizeof kLengths / sizeof *kLengths; ++i) {
    Collectives(MPI_COMM_WORLD, kLengths[i]);
    Collectives(half, kLengths[i]);
    Wildcards(kLengths[i]);
    Probes(kLengths[i]);
    SynchronousSends(kLengths[i]);
    OneSided(kLengths[i]);
  }
  Cancellation();
  MPI_Comm_free(&half);
}

int main(int argc, char** argv) {
  const int wanted = argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, wanted, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  CHECK(provided >= wanted);
  left = (rank + size - 1) % size;
  right = (rank + 1) % size;
  if (wanted == MPI_THREAD_MULTIPLE) {
    Threads();
    OneSided(kLongest);
  } else {
    OneThread();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) printf("%d ranks passed\n", size);
  return MPI_Finalize();
}
