// Making a handle, owning it, and failing to. SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef AERON_CONNECTOR_HANDLE_HPP
#define AERON_CONNECTOR_HANDLE_HPP

#include "values.hpp"

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace aconn {

namespace detail {

inline constexpr std::size_t error_capacity = 4096;
/// The library gives this status too when it lacks memory for a handle.
inline constexpr std::int32_t out_of_resources = ACONN_DRIVER_REFUSED;

/// Throws Error. In a program without exceptions it aborts, as the standard library does there.
[[noreturn]] inline void fail(std::int32_t status, const char *cause) {
#ifdef __cpp_exceptions
    throw Error(status, cause);
#else
    std::fprintf(stderr, "%s: %s\n", aconn_status_name(status), cause);
    std::abort();
#endif
}

/// False if `work` throws.
template <class Work> bool completes(Work &&work) noexcept {
#ifdef __cpp_exceptions
    try {
        work();
    } catch (...) {
        return false;
    }
#else
    work();
#endif
    return true;
}

/// How an attempt to create handles has gone so far.
struct Creation {
    std::int32_t status = ACONN_OK;
    char cause[error_capacity] = "";

    void refuse(std::int32_t refusal, const char *text) noexcept {
        status = refusal;
        std::snprintf(cause, sizeof cause, "%s", text);
    }

    /// Calls a function that makes handles, unless the attempt has failed already. False if it has failed now.
    template <class Function, class... Outs> bool call(Function function, std::string_view config_json, Outs... outs) {
        if (config_json.find('\0') != std::string_view::npos) {
            refuse(ACONN_INVALID_CONFIG, "invalid configuration: it holds a NUL character");
        }
        if (status == ACONN_OK) {
            status = function(std::string(config_json).c_str(), outs..., cause, sizeof cause);
        }
        return status == ACONN_OK;
    }
};

} // namespace detail

/// What `open` gives: a handle, or else why there is none.
template <class T> class [[nodiscard]] Opened {
public:
    explicit operator bool() const noexcept { return handle_.has_value(); }
    /// Only if there is a handle. It may be moved out.
    T &operator*() & noexcept { return *handle_; }
    T &&operator*() && noexcept { return std::move(*handle_); }
    T *operator->() noexcept { return &*handle_; }

    Result result() const noexcept { return Result(creation_.status); }
    /// Empty if there is a handle.
    const char *cause() const noexcept { return creation_.cause; }

private:
    friend T;

    /// `make` takes the Creation, and gives an optional handle.
    template <class Make> Opened(std::in_place_t, Make make) noexcept {
        if (!detail::completes([&] { handle_ = make(creation_); })) {
            creation_.refuse(detail::out_of_resources, "there is no memory for another handle");
        }
    }

    T or_throw() && {
        if (!handle_) {
            detail::fail(creation_.status, creation_.cause);
        }
        return std::move(*handle_);
    }

    detail::Creation creation_;
    std::optional<T> handle_;
};

namespace detail {

/// What sources and sinks share.
template <class Native, class Metrics, auto ReadMetrics, auto ReadError, auto Close> class Handle {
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
        char text[error_capacity];
        return last_error(text, sizeof text);
    }

    /// Writes that cause to `text`, terminated and cut to fit, and returns `text`. Any thread.
    const char *last_error(char *text, std::size_t capacity) const noexcept {
        if (ReadError(native_handle(), text, capacity) < 0 && text != nullptr) {
            std::snprintf(text, capacity, "the handle is closed");
        }
        return text;
    }

    /// As the destructor, but with the result.
    Result close() noexcept { return Result(Close(give_up_native())); }

protected:
    explicit Handle(Native *native) noexcept : native_(native) {}

    Native *give_up_native() noexcept { return native_.release(); }

private:
    struct Closer {
        void operator()(Native *native) const noexcept { Close(native); }
    };

    std::unique_ptr<Native, Closer> native_;
};

} // namespace detail

} // namespace aconn

#endif // AERON_CONNECTOR_HANDLE_HPP
