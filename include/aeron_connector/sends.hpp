// The sends of one sink that are on their way, and the thread that completes them. SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef AERON_CONNECTOR_SENDS_HPP
#define AERON_CONNECTOR_SENDS_HPP

#include "handle.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <pthread.h>
#include <shared_mutex>
#include <thread>
#include <variant>

namespace aconn {

namespace detail {

/// A number that is different in a forked child, once `count_forks` has been called.
inline std::atomic<unsigned> fork_generation{0};

inline void count_forks() noexcept {
    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { fork_generation++; });
}

/// An accepted message, and who is to hear of its outcome.
struct Send {
    using Listener = std::variant<std::function<void(Result)>, std::promise<Result>>;

    std::int64_t receipt = 0;
    std::int64_t position = 0;
    Listener listener;
};

/// A producer's `value` was refused while the sink's receipt was `receipt`. Any message that is accepted later closes it.
struct Hole {
    std::int64_t value;
    std::int64_t receipt;
    Result refusal;
};

/// A std::function takes only what can be copied, so any other callback is shared.
template <class Callback> std::function<void(Result)> copyable(Callback &&callback) {
    if constexpr (std::is_copy_constructible_v<std::decay_t<Callback>>) {
        return std::forward<Callback>(callback);
    } else {
        auto shared = std::make_shared<std::decay_t<Callback>>(std::forward<Callback>(callback));
        return [shared](Result outcome) { (*shared)(outcome); };
    }
}

/// A queue of any length, for one thread at each end. Room is made first, so that adding to it cannot fail.
class SendQueue {
public:
    /// The place of the next send, which `push` then adds. It may throw std::bad_alloc.
    Send &prepare() {
        if (!back_->next) {
            back_->next = std::make_unique<Block>();
        }
        return back_->sends[pushed_.load(std::memory_order_relaxed) % block_size];
    }

    void push() noexcept {
        // The other end may free a full block as soon as it sees the count, so this end leaves the block first.
        const std::size_t count = pushed_.load(std::memory_order_relaxed) + 1;
        if (count % block_size == 0) {
            back_ = back_->next.get();
        }
        pushed_ = count;
    }

    /// Null if it is empty.
    Send *front() noexcept {
        if (popped_ == seen_pushed_) {
            seen_pushed_ = pushed_;
        }
        return popped_ == seen_pushed_ ? nullptr : &front_->sends[popped_ % block_size];
    }

    void pop() noexcept {
        front_->sends[popped_ % block_size].listener = {};
        if (++popped_ % block_size == 0) {
            front_ = std::move(front_->next);
        }
    }

private:
    static constexpr std::size_t block_size = 256, cache_line = 64;

    struct Block {
        std::array<Send, block_size> sends;
        std::unique_ptr<Block> next;
    };

    // Each end is on a cache line of its own.
    alignas(cache_line) std::unique_ptr<Block> front_ = std::make_unique<Block>();
    std::size_t popped_ = 0, seen_pushed_ = 0;
    alignas(cache_line) Block *back_ = front_.get();
    std::atomic<std::size_t> pushed_{0};
};

/// Made by a sink's first send. Its thread runs the host's callbacks, which may call the sink, so from then on the sink's
/// calls take these locks. A close or a move takes both, in this order.
class Sends {
public:
    /// Held by the calls that take one caller at a time. A claim's `fill` may make another.
    std::recursive_mutex turn;
    /// Shared by the calls that any thread may make.
    std::shared_mutex life;
    /// It needs `turn`.
    std::optional<Hole> hole;

    using Receipts = std::unique_ptr<aconn_receipts_t, std::int32_t (*)(aconn_receipts_t *)>;

    /// Starts the thread. Only `finish_and_free` destroys it.
    explicit Sends(Receipts receipts) : receipts_(std::move(receipts)) {
        count_forks();
        thread_ = std::thread([this] { run(); });
        thread_id_ = thread_.get_id();
    }

    /// In a forked child the thread is missing, and may have held any of the locks.
    bool is_inherited() const noexcept { return born_in_ != fork_generation.load(std::memory_order_relaxed); }

    /// It needs neither lock, and the sink's close ends it.
    Result await_receipt(std::int64_t receipt, Timeout timeout) const noexcept {
        const Result awaited(aconn_receipts_await(receipts_.get(), receipt, timeout.nanos()));
        return awaited ? Result() : awaited;
    }

    /// These two need `turn`.
    Send &prepare() { return queue_.prepare(); }

    void push() noexcept {
        queue_.push();
        if (is_asleep_ && is_asleep_.exchange(false)) {
            const std::lock_guard<std::mutex> held(mutex_);
            changed_.notify_all();
        }
    }

    /// Comes after the sink's close, which has settled every receipt. Returns once all sends are complete, unless it is
    /// a callback that calls.
    void finish() noexcept {
        std::unique_lock<std::mutex> held(mutex_);
        phase_ = std::max(phase_, Phase::finishing);
        changed_.notify_all();
        changed_.wait(held, [this] { return phase_ == Phase::finished || is_own_thread(); });
    }

    void finish_and_free() noexcept {
        finish();
        if (is_own_thread()) {
            thread_.detach();
            is_orphaned_ = true;
        } else {
            thread_.join();
            delete this;
        }
    }

private:
    enum class Phase { open, finishing, finished };
    /// How often the thread gives way before it sleeps, since waking it costs a sender a system call.
    static constexpr int yields = 16;

    ~Sends() = default;

    bool is_own_thread() const noexcept { return phase_ != Phase::finished && std::this_thread::get_id() == thread_id_; }

    void run() noexcept {
        std::int64_t succeeded_through = -1;
        while (Send *send = await_send()) {
            Result outcome(send->position);
            if (send->receipt > succeeded_through) {
                const Result awaited(aconn_receipts_await(receipts_.get(), send->receipt, INT64_MAX));
                succeeded_through = awaited ? awaited.value() : -1;
                outcome = awaited ? outcome : awaited;
            }
            tell(send->listener, outcome);
            queue_.pop();
        }
        if (is_orphaned_) {
            delete this;
            return;
        }
        const std::lock_guard<std::mutex> held(mutex_);
        phase_ = Phase::finished;
        changed_.notify_all();
    }

    /// Null once the sink has closed and none is left.
    Send *await_send() noexcept {
        for (int round = 0; round < yields; round++) {
            if (Send *send = queue_.front()) {
                return send;
            }
            std::this_thread::yield();
        }
        std::unique_lock<std::mutex> held(mutex_);
        changed_.wait(held, [this] {
            // This comes before the look at the queue, so a push is either seen here or sees this.
            is_asleep_ = true;
            return queue_.front() != nullptr || phase_ != Phase::open;
        });
        is_asleep_ = false;
        return queue_.front();
    }

    /// A callback's exception has nowhere to go, and must not keep later sends from their outcomes.
    static void tell(Send::Listener &listener, Result outcome) noexcept {
        if (auto *promise = std::get_if<std::promise<Result>>(&listener)) {
            promise->set_value(outcome);
        } else if (auto &callback = std::get<0>(listener); callback && !completes([&] { callback(outcome); })) {
            std::fputs("aeron-connector: the callback of a send threw an exception, which was discarded\n", stderr);
        }
    }

    const unsigned born_in_ = fork_generation;
    std::atomic<bool> is_asleep_{false};
    SendQueue queue_;
    const Receipts receipts_;
    std::mutex mutex_;
    std::condition_variable changed_;
    Phase phase_ = Phase::open;
    /// A callback has destroyed the sink.
    bool is_orphaned_ = false;
    std::thread thread_;
    std::thread::id thread_id_;
};

} // namespace detail

} // namespace aconn

#endif // AERON_CONNECTOR_SENDS_HPP
