// aeron-connector for C++17, header-only. SPDX-License-Identifier: MIT OR Apache-2.0
//
// Constructors throw aconn::Error. Every other call returns its status as a value. The rules of aeron_connector.h on
// threads and lent memory apply. A closed or moved-from handle answers ACONN_INVALID_ARGUMENT.

#ifndef AERON_CONNECTOR_HPP
#define AERON_CONNECTOR_HPP

#include "aeron_connector.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace aconn {

/// Why a source or sink could not be created.
class Error : public std::runtime_error {
public:
    Error(std::int32_t status, const std::string &cause)
        : std::runtime_error(aconn_status_name(status) + (": " + cause)), status_(status) {}

    std::int32_t status() const noexcept { return status_; }

private:
    std::int32_t status_;
};

/// A position or count, or else a failure. The handle's last_error() gives a failure's cause.
class [[nodiscard]] Result {
public:
    constexpr explicit Result(std::int64_t raw) noexcept : raw_(raw) {}

    constexpr bool ok() const noexcept { return raw_ >= 0; }
    constexpr explicit operator bool() const noexcept { return ok(); }
    /// The position or count. 0 after a failure.
    constexpr std::int64_t value() const noexcept { return ok() ? raw_ : 0; }
    /// ACONN_OK, or the failure.
    constexpr std::int32_t status() const noexcept { return ok() ? ACONN_OK : static_cast<std::int32_t>(raw_); }
    /// The same call may succeed later.
    constexpr bool should_retry() const noexcept { return raw_ < 0 && raw_ > -100; }
    /// The handle is finished, and can only be closed.
    constexpr bool is_final() const noexcept { return raw_ <= -200; }
    /// Such as "ACONN_BACK_PRESSURED".
    const char *name() const noexcept { return aconn_status_name(status()); }

private:
    std::int64_t raw_;
};

/// Where to resume with one publisher: the configuration's `recordingId` and `startPosition`.
struct Checkpoint {
    std::int64_t recording_id;
    std::int64_t position;
};

/// A message or a notice.
struct Event : aconn_event_t {
    bool is_message() const noexcept { return kind == ACONN_EVENT_MESSAGE; }
    bool has_flag(std::uint32_t flag) const noexcept { return (flags & flag) != 0; }
    /// Lent until the source's next poll, wait, release or close. Empty unless a message.
    std::string_view payload() const noexcept { return {reinterpret_cast<const char *>(data), length}; }

    std::optional<Checkpoint> checkpoint() const noexcept {
        return recording_id < 0 ? std::nullopt : std::optional<Checkpoint>({recording_id, position});
    }
};

/// One message of a batch. It points into `payload`, which must outlive the offer.
struct Message : aconn_buffer_t {
    Message() noexcept : aconn_buffer_t{} {}
    Message(std::string_view payload, std::int64_t reserved_value = 0) noexcept
        : aconn_buffer_t{reinterpret_cast<const std::uint8_t *>(payload.data()), payload.size(), reserved_value} {}
};

static_assert(sizeof(Event) == sizeof(aconn_event_t) && std::is_standard_layout_v<Event>);
static_assert(sizeof(Message) == sizeof(aconn_buffer_t) && std::is_standard_layout_v<Message>);

/// The events of one poll, lent like their payloads. A failed poll has none.
class [[nodiscard]] Batch {
public:
    Batch(const Event *events, Result result) noexcept : events_(events), result_(result) {}

    Result result() const noexcept { return result_; }
    std::size_t size() const noexcept { return static_cast<std::size_t>(result_.value()); }
    bool empty() const noexcept { return size() == 0; }
    const Event *begin() const noexcept { return events_; }
    const Event *end() const noexcept { return events_ + size(); }
    const Event &operator[](std::size_t index) const noexcept { return events_[index]; }

private:
    const Event *events_;
    Result result_;
};

/// Any std::chrono duration. A negative one only checks, and one too long for nanoseconds means no limit.
class Timeout {
public:
    template <class Rep, class Period>
    constexpr Timeout(std::chrono::duration<Rep, Period> duration) noexcept
        : nanos_(saturate(std::chrono::duration<double, std::nano>(duration).count())) {}

    constexpr std::int64_t nanos() const noexcept { return nanos_; }

private:
    static constexpr std::int64_t saturate(double nanos) noexcept {
        constexpr auto longest = std::numeric_limits<std::int64_t>::max();
        return nanos >= static_cast<double>(longest) ? longest : nanos > 0 ? static_cast<std::int64_t>(nanos) : 0;
    }

    std::int64_t nanos_;
};

class Cluster;

namespace detail {

inline constexpr std::size_t error_capacity = 4096;

/// Calls a function that makes handles, and throws if it fails.
template <class Function, class... Outs> void create(Function function, const std::string &config_json, Outs... outs) {
    if (config_json.find('\0') != std::string::npos) {
        throw Error(ACONN_INVALID_CONFIG, "invalid configuration: it holds a NUL character");
    }
    char cause[error_capacity];
    if (const std::int32_t status = function(config_json.c_str(), outs..., cause, sizeof cause); status < 0) {
        throw Error(status, cause);
    }
}

inline std::vector<Event> room_for(std::uint32_t batch_capacity) {
    if (batch_capacity == 0) {
        throw Error(ACONN_INVALID_ARGUMENT, "batch_capacity is 0: a poll needs room for at least one event");
    }
    return std::vector<Event>(batch_capacity);
}

/// What sources and sinks share.
template <class Native, class Metrics, auto Create, auto ReadMetrics, auto ReadError, auto Close> class Handle {
public:
    bool is_open() const noexcept { return native_ != nullptr; }
    /// For the C API. It stays owned by this object.
    Native *native_handle() const noexcept { return native_.get(); }

    /// Any thread. All zero once closed.
    Metrics metrics() const noexcept {
        Metrics values{};
        ReadMetrics(native_handle(), &values, sizeof values);
        return values;
    }

    /// The cause of the last failure. Any thread.
    std::string last_error() const {
        char text[error_capacity] = "the handle is closed";
        ReadError(native_handle(), text, sizeof text);
        return text;
    }

    /// As the destructor, but with the result: a sink gives ACONN_DATA_LOST if accepted messages were left.
    Result close() noexcept { return Result(Close(native_.release())); }

protected:
    explicit Handle(Native *native) noexcept : native_(native) {}

    explicit Handle(const std::string &config_json) {
        Native *created = nullptr;
        create(Create, config_json, &created);
        native_.reset(created);
    }

private:
    struct Closer {
        void operator()(Native *native) const noexcept { Close(native); }
    };

    std::unique_ptr<Native, Closer> native_;
};

} // namespace detail

/// Reads a stream, live or from the Archive. Move-only.
class Source : public detail::Handle<aconn_source_t, aconn_source_metrics_t, aconn_source_create, aconn_source_metrics,
                                     aconn_source_last_error, aconn_source_close> {
public:
    /// `batch_capacity` is the most events that one poll returns.
    explicit Source(const std::string &config_json, std::uint32_t batch_capacity = 64)
        : Handle(config_json), events_(detail::room_for(batch_capacity)) {}

    Result start_complete() noexcept { return Result(aconn_source_start_complete(native_handle())); }

    /// Takes back the last batch and returns the next, which may be empty. Never waits or allocates.
    Batch poll() noexcept {
        const auto capacity = static_cast<std::uint32_t>(events_.size());
        return {events_.data(), Result(aconn_source_poll(native_handle(), events_.data(), capacity))};
    }

    /// Takes back the last batch, and waits until poll has an event.
    Result wait(Timeout timeout) noexcept { return Result(aconn_source_wait(native_handle(), timeout.nanos())); }

    /// The value is a descriptor that is readable until a poll finds nothing. The source owns it.
    Result fd() noexcept { return Result(aconn_source_fd(native_handle())); }

    /// Only takes back the last batch, so that it counts as read.
    Result release() noexcept { return Result(aconn_source_poll(native_handle(), nullptr, 0)); }

    /// Sets `token` to the checkpoint that follows the first `done` events of the last poll, or by default all of them.
    /// It is for the key `checkpoint`. A failure leaves it as it was. It allocates only if `token` has to grow.
    Result checkpoint(std::string &token, std::size_t done = std::numeric_limits<std::size_t>::max()) {
        char text[ACONN_CHECKPOINT_MAX];
        const auto most = static_cast<std::uint32_t>(std::min(done, events_.size()));
        const Result length(aconn_source_checkpoint(native_handle(), most, text, sizeof text));
        if (length) {
            token.assign(text, static_cast<std::size_t>(length.value()));
        }
        return length;
    }

private:
    friend class Cluster;
    Source(std::vector<Event> &&events, aconn_source_t *native) noexcept : Handle(native), events_(std::move(events)) {}

    std::vector<Event> events_;
};

/// Publishes to a stream. Move-only. A failed offer has published nothing, so sending again is safe.
class Sink : public detail::Handle<aconn_sink_t, aconn_sink_metrics_t, aconn_sink_create, aconn_sink_metrics,
                                   aconn_sink_last_error, aconn_sink_close> {
public:
    explicit Sink(const std::string &config_json) : Handle(config_json) {}

    Result await_connected(Timeout timeout) noexcept {
        return Result(aconn_sink_await_connected(native_handle(), timeout.nanos()));
    }

    /// Retries for up to `offerTimeoutNanos`. The value is the position just past the message.
    Result offer(std::string_view payload) noexcept {
        return Result(aconn_sink_offer(native_handle(), Message(payload).data, payload.size()));
    }

    /// As offer, with a value that readers get. A sink with `producerId` takes only this and batches.
    Result offer_value(std::string_view payload, std::int64_t value) noexcept {
        return Result(aconn_sink_offer_value(native_handle(), Message(payload).data, payload.size(), value));
    }

    /// The value of the last message recorded under this sink's `producerId`, as of construction. Empty if there is
    /// none, and once closed.
    std::optional<std::int64_t> resume_value() const noexcept {
        std::int64_t value = 0;
        return aconn_sink_resume_value(native_handle(), &value) == 1 ? std::optional(value) : std::nullopt;
    }

    /// As offer, but it never waits.
    Result try_offer(std::string_view payload) noexcept {
        return Result(aconn_sink_try_offer(native_handle(), Message(payload).data, payload.size()));
    }

    /// Never waits. The value is how many leading messages were accepted: offer the rest again.
    Result offer_batch(const Message *messages, std::size_t count) noexcept {
        const auto most = std::min<std::size_t>(count, std::numeric_limits<std::uint32_t>::max());
        return Result(aconn_sink_offer_batch(native_handle(), messages, static_cast<std::uint32_t>(most)));
    }

    /// For an array, vector or span of Message.
    template <class Messages> Result offer_batch(const Messages &messages) noexcept {
        return offer_batch(std::data(messages), std::size(messages));
    }

    /// Has `fill(char *)` write a message of `length` bytes straight into the log, and publishes it. Never waits.
    /// `fill` is not called if there is no room. If it throws, nothing is published and the exception goes on.
    template <class Fill> Result claim(std::size_t length, Fill &&fill) {
        static_assert(std::is_void_v<std::invoke_result_t<Fill, char *>>, "fill returns nothing: throw to abort");
        std::uint8_t *room = nullptr;
        if (const Result claimed(aconn_sink_claim(native_handle(), length, &room)); !claimed) {
            return claimed;
        }
        try {
            std::forward<Fill>(fill)(reinterpret_cast<char *>(room));
        } catch (...) {
            aconn_sink_abort(native_handle());
            throw;
        }
        return Result(aconn_sink_commit(native_handle()));
    }

    Result flush(Timeout timeout) noexcept { return Result(aconn_sink_flush(native_handle(), timeout.nanos())); }

    /// The value names the last message that was accepted. Any thread.
    Result receipt() const noexcept { return Result(aconn_sink_receipt(native_handle())); }

    /// As flush, for the one message of `receipt`. Any thread, even while another offers.
    Result await_receipt(std::int64_t receipt, Timeout timeout) noexcept {
        return Result(aconn_sink_await_receipt(native_handle(), receipt, timeout.nanos()));
    }

    /// Says whose the offers and flushes that follow are, where callers are not threads. 0 is whichever thread calls.
    Result set_caller(std::uint64_t id) noexcept { return Result(aconn_sink_set_caller(native_handle(), id)); }

private:
    friend class Cluster;
    Sink(std::in_place_t, aconn_sink_t *native) noexcept : Handle(native) {}
};

/// A session with an Aeron Cluster. Either handle may be moved out, and the session ends when both are closed.
class Cluster {
public:
    /// `batch_capacity` is the most events that one poll returns.
    explicit Cluster(const std::string &config_json, std::uint32_t batch_capacity = 64)
        : Cluster(connect(config_json, batch_capacity)) {}

    /// Sends to the service. The cluster acknowledges nothing.
    Sink ingress;
    /// Reads its replies.
    Source egress;

private:
    struct Parts {
        std::vector<Event> events;
        aconn_sink_t *sink;
        aconn_source_t *source;
    };

    static Parts connect(const std::string &config_json, std::uint32_t batch_capacity) {
        Parts parts{detail::room_for(batch_capacity), nullptr, nullptr};
        detail::create(aconn_cluster_connect, config_json, &parts.sink, &parts.source);
        return parts;
    }

    explicit Cluster(Parts &&parts) noexcept
        : ingress(std::in_place, parts.sink), egress(std::move(parts.events), parts.source) {}
};

/// Gets an ACONN_LOG_* level and one line, lent for the call.
using LogHandler = std::function<void(std::int32_t level, std::string_view text)>;

/// Sends the process's log to `handler`, or with an empty one to stderr. The previous handler is destroyed.
/// It may run on several threads at once, and must not call this library. Its exceptions are discarded.
inline Result set_log_handler(LogHandler handler, std::int32_t max_level = ACONN_LOG_WARN) {
    static std::mutex replacing;
    // Never destroyed at exit, when the library's threads may still log.
    static LogHandler *current = nullptr;
    const auto forward = +[](void *context, std::int32_t level, const char *text) {
        try {
            (*static_cast<LogHandler *>(context))(level, text);
        } catch (...) {
            // An exception must not unwind into the library.
        }
    };
    auto spare = handler ? std::make_unique<LogHandler>(std::move(handler)) : nullptr;
    const std::lock_guard<std::mutex> lock(replacing);
    const Result result(aconn_set_log_handler(spare ? forward : nullptr, spare.get(), max_level));
    if (result) {
        spare.reset(std::exchange(current, spare.release()));
    }
    return result;
}

} // namespace aconn

#endif // AERON_CONNECTOR_HPP
