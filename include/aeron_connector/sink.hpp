// Writing a stream. SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef AERON_CONNECTOR_SINK_HPP
#define AERON_CONNECTOR_SINK_HPP

#include "handle.hpp"
#include "sends.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>

namespace aconn {

class Cluster;

/// Publishes to a stream. Move-only. A failed offer has published nothing, so sending again is safe.
class Sink : public detail::Handle<aconn_sink_t, aconn_sink_metrics_t, aconn_sink_metrics, aconn_sink_last_error,
                                   aconn_sink_close> {
public:
    explicit Sink(const std::string &config_json) : Sink(open(config_json).or_throw()) {}

    /// As the constructor, but it does not throw.
    static Opened<Sink> open(std::string_view config_json) noexcept {
        return {std::in_place, [&](detail::Creation &creation) -> std::optional<Sink> {
                    aconn_sink_t *native = nullptr;
                    if (!creation.call(aconn_sink_create, config_json, &native)) {
                        return std::nullopt;
                    }
                    return Sink(std::in_place, native);
                }};
    }

    /// The open sends go with the sink.
    Sink(Sink &&other) noexcept : Handle(nullptr) { take_over(other); }

    Sink &operator=(Sink &&other) noexcept {
        if (this != &other) {
            close_and_free();
            take_over(other);
        }
        return *this;
    }

    ~Sink() { close_and_free(); }

    Result await_connected(Timeout timeout) noexcept { return in_turn(aconn_sink_await_connected, timeout.nanos()); }

    /// Retries for up to `offerTimeoutNanos`. The value is the position just past the message.
    Result offer(Payload payload) noexcept { return in_turn(aconn_sink_offer, payload.data(), payload.size()); }

    /// As offer, with a value that readers get. A sink with `producerId` takes only messages that have one.
    Result offer_value(Payload payload, std::int64_t value) noexcept {
        return in_turn(aconn_sink_offer_value, payload.data(), payload.size(), value);
    }

    /// The value of the last message recorded under this sink's `producerId`, as of construction. Empty if there is
    /// none, and once closed.
    std::optional<std::int64_t> resume_value() const noexcept {
        std::int64_t value = 0;
        return in_turn(aconn_sink_resume_value, &value).value() == 1 ? std::optional(value) : std::nullopt;
    }

    /// As offer, but it never waits.
    Result try_offer(Payload payload) noexcept { return in_turn(aconn_sink_try_offer, payload.data(), payload.size()); }

    /// Never waits. The value is how many leading messages were accepted: offer the rest again.
    Result offer_batch(const Message *messages, std::size_t count) noexcept {
        const auto most = std::min<std::size_t>(count, std::numeric_limits<std::uint32_t>::max());
        return in_turn(aconn_sink_offer_batch, messages, static_cast<std::uint32_t>(most));
    }

    /// For an array, vector or span of Message.
    template <class Messages> Result offer_batch(const Messages &messages) noexcept {
        return offer_batch(std::data(messages), std::size(messages));
    }

    /// Has `fill` write a message of `length` bytes straight into the log, and publishes it. Never waits. `fill` takes a
    /// `char *` or a `std::span<std::byte>`, and is not called if there is no room. If it throws, nothing is published
    /// and the exception goes on.
    template <class Fill> Result claim(std::size_t length, Fill &&fill) {
        const Turn turn = take_turn();
        std::uint8_t *room = nullptr;
        if (const Result claimed(aconn_sink_claim(native_handle(), length, &room)); !claimed) {
            return claimed;
        }
        const auto abort = [](Sink *sink) { aconn_sink_abort(sink->native_handle()); };
        std::unique_ptr<Sink, decltype(abort)> unless_filled(this, abort);
        using Returned = decltype(std::forward<Fill>(fill)(room_for<Fill>(room, length)));
        static_assert(std::is_void_v<Returned>, "fill returns nothing: throw to abort");
        std::forward<Fill>(fill)(room_for<Fill>(room, length));
        static_cast<void>(unless_filled.release());
        return Result(aconn_sink_commit(native_handle()));
    }

    /// Offers a message, and gives its outcome: its position once it has got as far as a flush requires, or else why it
    /// was refused or lost. A refusal is ready at once, and the others become ready in order. It throws only
    /// std::bad_alloc, and has then published nothing.
    [[nodiscard]] std::future<Result> send(Payload payload) { return send_with_future(payload, std::nullopt); }

    /// As send, with a value that readers get. Once a producer's send has been refused, so are those of higher values,
    /// until that value is sent again or an offer passes it.
    [[nodiscard]] std::future<Result> send_value(Payload payload, std::int64_t value) {
        return send_with_future(payload, value);
    }

    /// Returns what offer does. If that is success, `callback(Result)` is called once with the outcome.
    ///
    /// Callbacks run in order, on one thread that the sink starts at its first send. They may make any call on the sink,
    /// even while another thread does, but must not wait for one of its futures. Their exceptions are discarded.
    template <class Callback> Result send(Payload payload, Callback &&callback) noexcept {
        return send_with_callback(payload, std::nullopt, std::forward<Callback>(callback));
    }

    template <class Callback> Result send_value(Payload payload, std::int64_t value, Callback &&callback) noexcept {
        return send_with_callback(payload, value, std::forward<Callback>(callback));
    }

    Result flush(Timeout timeout) noexcept { return in_turn(aconn_sink_flush, timeout.nanos()); }

    /// Says whose the offers and flushes that follow are, where callers are not threads. 0 is whichever thread calls.
    Result set_caller(std::uint64_t id) noexcept { return in_turn(aconn_sink_set_caller, id); }

    /// The value names the last message that was accepted. Any thread.
    Result receipt() const noexcept {
        const Hold held = hold();
        return Result(aconn_sink_receipt(native_handle()));
    }

    /// As flush, for the one message of `receipt`. Any thread, even while another offers.
    Result await_receipt(std::int64_t receipt, Timeout timeout) noexcept {
        // A callback that waited with a lock held would keep a close waiting for as long.
        if (const detail::Sends *const sends = own_sends()) {
            return is_open() ? sends->await_receipt(receipt, timeout) : Result(ACONN_INVALID_ARGUMENT);
        }
        return Result(aconn_sink_await_receipt(native_handle(), receipt, timeout.nanos()));
    }

    bool is_open() const noexcept {
        const Hold held = hold();
        return Handle::is_open();
    }

    aconn_sink_metrics_t metrics() const noexcept {
        const Hold held = hold();
        return Handle::metrics();
    }

    std::string last_error() const {
        const Hold held = hold();
        return Handle::last_error();
    }

    const char *last_error(char *text, std::size_t capacity) const noexcept {
        const Hold held = hold();
        return Handle::last_error(text, capacity);
    }

    /// As the destructor, but with the result, which is ACONN_DATA_LOST if accepted messages were left. Both return once
    /// every send has had its outcome, unless it is a callback that calls.
    Result close() noexcept {
        detail::Sends *const sends = own_sends();
        if (sends == nullptr) {
            return Handle::close();
        }
        Turn turn(sends->turn);
        std::unique_lock<std::shared_mutex> life(sends->life);
        aconn_sink_t *const native = give_up_native();
        life.unlock();
        turn.unlock();
        const Result closed(aconn_sink_close(native));
        sends->finish();
        return closed;
    }

private:
    friend class Cluster;
    using Turn = std::unique_lock<std::recursive_mutex>;
    using Hold = std::shared_lock<std::shared_mutex>;

    Sink(std::in_place_t, aconn_sink_t *native) noexcept : Handle(native) {}

    /// Null before the first send, and in a forked child. No callback can run then, so no lock is needed.
    detail::Sends *own_sends() const noexcept {
        detail::Sends *const sends = sends_.load(std::memory_order_acquire);
        return sends != nullptr && !sends->is_inherited() ? sends : nullptr;
    }

    Turn take_turn() const noexcept {
        detail::Sends *const sends = own_sends();
        return sends != nullptr ? Turn(sends->turn) : Turn();
    }

    Hold hold() const noexcept {
        detail::Sends *const sends = own_sends();
        return sends != nullptr ? Hold(sends->life) : Hold();
    }

    template <class Function, class... Arguments> Result in_turn(Function function, Arguments... arguments) const noexcept {
        const Turn turn = take_turn();
        return Result(function(native_handle(), arguments...));
    }

    /// This sink is closed and has no sends.
    void take_over(Sink &other) noexcept {
        detail::Sends *const sends = other.own_sends();
        const Turn turn = other.take_turn();
        const auto life = sends != nullptr ? std::unique_lock(sends->life) : std::unique_lock<std::shared_mutex>();
        // In this order, a callback that uses either sink finds it closed or waits for the locks.
        sends_ = other.sends_.load();
        Handle::operator=(std::move(other));
        other.sends_ = nullptr;
    }

    void close_and_free() noexcept {
        static_cast<void>(close());
        if (detail::Sends *const sends = own_sends()) {
            sends_ = nullptr;
            sends->finish_and_free();
        }
        sends_ = nullptr;
    }

    template <class Fill> static auto room_for(std::uint8_t *room, [[maybe_unused]] std::size_t length) noexcept {
#ifdef __cpp_lib_span
        if constexpr (!std::is_invocable_v<Fill, char *>) {
            return std::span(reinterpret_cast<std::byte *>(room), length);
        } else
#endif
            return reinterpret_cast<char *>(room);
    }

    /// Only the first call does anything. It fails if the sink is closed or came through fork(), or if no thread can be started.
    Result start_sends() noexcept {
        if (own_sends() != nullptr) {
            return Result();
        }
        aconn_receipts_t *opened = nullptr;
        const Result result(aconn_sink_open_receipts(native_handle(), &opened));
        detail::Sends::Receipts receipts(opened, aconn_receipts_close);
        if (result && !detail::completes([&] { sends_ = new detail::Sends(std::move(receipts)); })) {
            return Result(detail::out_of_resources);
        }
        return result;
    }

    /// Takes `listener` only if the message is accepted. All that can fail comes before the offer, so that an accepted
    /// message always gets its outcome.
    Result offer_for(detail::Send::Listener &listener, Payload payload, std::optional<std::int64_t> value) noexcept {
        if (const Result started = start_sends(); !started) {
            return started;
        }
        const Turn turn = take_turn();
        if (!Handle::is_open()) {
            return Result(ACONN_INVALID_ARGUMENT);
        }
        detail::Sends &sends = *own_sends();
        detail::Send *send = nullptr;
        if (!detail::completes([&] { send = &sends.prepare(); })) {
            return Result(detail::out_of_resources);
        }
        const Result offered(value ? aconn_sink_offer_value(native_handle(), payload.data(), payload.size(), *value)
                                   : aconn_sink_offer(native_handle(), payload.data(), payload.size()));
        if (offered) {
            *send = {aconn_sink_receipt_in_turn(native_handle()), offered.value(), std::move(listener)};
            sends.push();
        }
        return offered;
    }

    std::future<Result> send_with_future(Payload payload, std::optional<std::int64_t> value) {
        detail::Send::Listener listener(std::in_place_type<std::promise<Result>>);
        std::future<Result> future = std::get<std::promise<Result>>(listener).get_future();
        const Result offered = value ? offer_with_no_hole(listener, payload, *value) : offer_for(listener, payload, value);
        if (!offered) {
            std::get<std::promise<Result>>(listener).set_value(offered);
        }
        return future;
    }

    /// A future may be read long after its refusal. By then a higher value would have made the hole permanent, since a
    /// producer takes no value that is below its last.
    Result offer_with_no_hole(detail::Send::Listener &listener, Payload payload, std::int64_t value) noexcept {
        if (const Result started = start_sends(); !started) {
            return started;
        }
        const Turn turn = take_turn();
        std::optional<detail::Hole> &hole = own_sends()->hole;
        if (hole && value > hole->value && aconn_sink_receipt_in_turn(native_handle()) == hole->receipt) {
            return hole->refusal;
        }
        const Result offered = offer_for(listener, payload, value);
        const bool is_left_out = offered.should_retry() || offered.status() == ACONN_TOO_LARGE;
        if (is_left_out && aconn_sink_is_producer(native_handle()) == 1) {
            hole = {value, aconn_sink_receipt_in_turn(native_handle()), offered};
        }
        return offered;
    }

    template <class Callback>
    Result send_with_callback(Payload payload, std::optional<std::int64_t> value, Callback &&callback) noexcept {
        static_assert(std::is_invocable_v<Callback &, Result>, "the callback takes an aconn::Result");
        detail::Send::Listener listener;
        if (!detail::completes([&] { listener.emplace<0>(detail::copyable(std::forward<Callback>(callback))); })) {
            return Result(detail::out_of_resources);
        }
        return offer_for(listener, payload, value);
    }

    std::atomic<detail::Sends *> sends_{nullptr};
};

} // namespace aconn

#endif // AERON_CONNECTOR_SINK_HPP
