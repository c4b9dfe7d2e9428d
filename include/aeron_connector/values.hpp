// What the calls take and give. SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef AERON_CONNECTOR_VALUES_HPP
#define AERON_CONNECTOR_VALUES_HPP

#include "../aeron_connector.h"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#if __cplusplus >= 202002L
#include <span>
#endif

namespace aconn {

/// Why a handle could not be created, or a loop over a source could not go on.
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
    constexpr Result() noexcept = default;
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
    std::int64_t raw_ = ACONN_OK;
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
#ifdef __cpp_lib_span
    /// The payload as a span, lent for as long.
    std::span<const std::byte> bytes() const noexcept { return {reinterpret_cast<const std::byte *>(data), length}; }
#endif

    std::optional<Checkpoint> checkpoint() const noexcept {
        return recording_id < 0 ? std::nullopt : std::optional<Checkpoint>({recording_id, position});
    }
};

namespace detail {

template <class T> inline constexpr bool is_text = std::is_convertible_v<T, std::string_view>;

template <class T>
using ElementOf = std::remove_cv_t<std::remove_pointer_t<decltype(std::data(std::declval<const T &>()))>>;

template <class T, class Element = ElementOf<T>>
using IfBytes = std::enable_if_t<!is_text<const T &> && (std::is_same_v<Element, std::byte> ||
                                                        std::is_same_v<Element, unsigned char> ||
                                                        std::is_same_v<Element, char>)>;

} // namespace detail

/// The bytes to send: text, or a span, array or vector of std::byte, unsigned char or char. It copies nothing.
class Payload {
public:
    Payload() noexcept = default;
    Payload(const void *data, std::size_t size) noexcept : data_(data), size_(size) {}

    template <class Text, std::enable_if_t<detail::is_text<Text>, int> = 0>
    Payload(Text &&text) noexcept(std::is_nothrow_constructible_v<std::string_view, Text>) {
        const std::string_view view = std::forward<Text>(text);
        data_ = view.data();
        size_ = view.size();
    }

    template <class Bytes, class = detail::IfBytes<Bytes>>
    Payload(const Bytes &bytes) noexcept : Payload(std::data(bytes), std::size(bytes)) {}

    const std::uint8_t *data() const noexcept { return static_cast<const std::uint8_t *>(data_); }
    std::size_t size() const noexcept { return size_; }

private:
    const void *data_ = nullptr;
    std::size_t size_ = 0;
};

/// One message of a batch. It points into `payload`, which must outlive the offer.
struct Message : aconn_buffer_t {
    Message() noexcept : aconn_buffer_t{} {}
    Message(std::string_view payload, std::int64_t reserved_value = 0) noexcept
        : aconn_buffer_t{reinterpret_cast<const std::uint8_t *>(payload.data()), payload.size(), reserved_value} {}

    template <class Bytes, class = detail::IfBytes<Bytes>>
    Message(const Bytes &bytes, std::int64_t reserved_value = 0) noexcept
        : aconn_buffer_t{Payload(bytes).data(), std::size(bytes), reserved_value} {}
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

} // namespace aconn

#endif // AERON_CONNECTOR_VALUES_HPP
