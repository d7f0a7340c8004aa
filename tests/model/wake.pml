/*
 * Sleeping and waking on one ring (transport/shm/ring.* and duplex.*), for the spin model checker.
 *
 * Each side has a store buffer, as on x86: its stores reach memory in order, at any later time,
 * and only a fence, an atomic exchange or a system call waits for them. A lost wake-up shows as an
 * invalid end state: someone sleeps for ever while a record, or room for one, is there.
 *
 * The one assumption about time is that a store leaves its core within the millisecond after which
 * a consumer that was streaming looks again. Each WITHOUT_ macro removes one safeguard.
 */
#define RECORDS 6
#define CAPACITY 3
#define RETURN_EVERY 2
#define DEPTH 4

#define PRODUCER 0
#define CONSUMER 1

/* Shared words. */
#define PUBLISHED 0
#define STATE 1
#define RETURNED 2
#define PRODUCER_ASLEEP 3

#define AWAKE 0
#define ASLEEP 1
#define STREAMING 2

typedef Buffer { byte word[DEPTH]; byte value[DEPTH]; byte length };

byte memory[4];
Buffer buffer[2];
bool doorbell[2];
/* How many of the producer's oldest stores must land before the second look is due. */
byte before_second_look;

inline store(side, to, what) {
  d_step {
    buffer[side].length < DEPTH;
    buffer[side].word[buffer[side].length] = to;
    buffer[side].value[buffer[side].length] = what;
    buffer[side].length++
  }
}

/* Neither side loads a word that it has a store to in flight, so loads go straight to memory. */
inline fence(side) { buffer[side].length == 0 }

inline ring(from, to) { atomic { fence(from); doorbell[to] = true } }

active [2] proctype Core() {
  byte i;
end:
  do
  :: d_step {
       buffer[_pid].length > 0;
       memory[buffer[_pid].word[0]] = buffer[_pid].value[0];
       for (i : 1 .. DEPTH - 1) {
         buffer[_pid].word[i - 1] = buffer[_pid].word[i];
         buffer[_pid].value[i - 1] = buffer[_pid].value[i]
       }
       buffer[_pid].word[DEPTH - 1] = 0;
       buffer[_pid].value[DEPTH - 1] = 0;
       buffer[_pid].length--;
       i = 0;
       if
       :: _pid == PRODUCER && before_second_look > 0 -> before_second_look--
       :: else
       fi
     }
  od
}

/* Duplex::Notify(). */
inline notify() {
  if
  :: memory[STATE] == STREAMING
  :: else ->
#ifndef WITHOUT_PRODUCER_FENCE
     fence(PRODUCER);
#endif
     if
     :: memory[STATE] == ASLEEP ->
        atomic {
          fence(PRODUCER);
          claimed = memory[STATE] == ASLEEP;
          memory[STATE] = (claimed -> AWAKE : memory[STATE])
        }
        if
        :: claimed -> claimed = false; ring(PRODUCER, CONSUMER)
        :: else
        fi
     :: else
     fi
  fi
}

active proctype Producer() {
  byte published, returned;
  bool claimed;
  do
  :: published == RECORDS -> break
  :: published < RECORDS && published - returned < CAPACITY ->
     published++;
     store(PRODUCER, PUBLISHED, published);
     if
     :: published < RECORDS && published - returned < CAPACITY /* A batch shares one Notify(). */
     :: notify()
     fi
  :: published < RECORDS && published - returned == CAPACITY ->
     /* RingProducer::FindRoom(), and then Arm(). */
     returned = memory[RETURNED];
     if
     :: published - returned == CAPACITY ->
        store(PRODUCER, PRODUCER_ASLEEP, 1);
#ifndef WITHOUT_ROOM_FENCE
        fence(PRODUCER);
#endif
        if
        :: memory[RETURNED] == returned -> atomic { doorbell[PRODUCER] -> doorbell[PRODUCER] = false }
        :: else
        fi;
        store(PRODUCER, PRODUCER_ASLEEP, 0)
     :: else
     fi
  od
}

active proctype Consumer() {
  byte taken, unreturned, state;
  bool armed_since_return, look_again, with_timer, was_streaming, claimed;
  do
  :: taken == RECORDS -> break
  :: taken < RECORDS && memory[PUBLISHED] > taken ->
     taken++;
     unreturned++;
     if
     :: unreturned == RETURN_EVERY -> /* RingConsumer::ReturnRoomNow(). */
        unreturned = 0;
        if
        :: !armed_since_return && state == AWAKE ->
           state = STREAMING;
           store(CONSUMER, STATE, STREAMING)
        :: else
        fi;
        armed_since_return = false;
        store(CONSUMER, RETURNED, taken);
        fence(CONSUMER);
        atomic { claimed = memory[PRODUCER_ASLEEP]; memory[PRODUCER_ASLEEP] = 0 }
        if
        :: claimed -> claimed = false; ring(CONSUMER, PRODUCER)
        :: else
        fi
     :: else
     fi
  :: taken < RECORDS && memory[PUBLISHED] == taken ->
     /* DuplexSet::Arm() reads the clock first. Parking is a sleep without the timer. */
     if
     :: before_second_look == 0 -> look_again = false
     :: look_again
     fi;
     was_streaming = state == STREAMING;
     armed_since_return = true;
     state = ASLEEP;
     store(CONSUMER, STATE, ASLEEP);
#ifndef WITHOUT_CONSUMER_FENCE
     fence(CONSUMER);
#endif
#ifndef WITHOUT_SECOND_LOOK
     if
     :: was_streaming -> atomic { look_again = true; before_second_look = buffer[PRODUCER].length }
     :: else
     fi;
#endif
#ifdef WITHOUT_REMEMBERING_SECOND_LOOK
     with_timer = was_streaming;
#else
     with_timer = look_again;
#endif
     if
     :: memory[PUBLISHED] == taken ->
        if
        :: atomic { doorbell[CONSUMER] -> doorbell[CONSUMER] = false }
        :: with_timer && before_second_look == 0 -> look_again = false
        :: with_timer /* Woken early by something else. */
        fi
     :: else
     fi;
     state = AWAKE;
     store(CONSUMER, STATE, AWAKE)
  od
}
