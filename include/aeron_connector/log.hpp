// The process's log. SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef AERON_CONNECTOR_LOG_HPP
#define AERON_CONNECTOR_LOG_HPP

#include "handle.hpp"

#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

namespace aconn {

/// Gets an ACONN_LOG_* level and one line, lent for the call.
using LogHandler = std::function<void(std::int32_t level, std::string_view text)>;

/// Sends the process's log to `handler`, or with an empty one to stderr. The previous handler is destroyed.
/// It may run on several threads at once, and must not call this library. Its exceptions are discarded.
inline Result set_log_handler(LogHandler handler, std::int32_t max_level = ACONN_LOG_WARN) noexcept {
    static std::mutex replacing;
    // Never destroyed at exit, when the library's threads may still log.
    static LogHandler *current = nullptr;
    const auto forward = +[](void *context, std::int32_t level, const char *text) {
        // An exception must not unwind into the library.
        detail::completes([&] { (*static_cast<LogHandler *>(context))(level, text); });
    };
    std::unique_ptr<LogHandler> spare;
    if (handler && !detail::completes([&] { spare = std::make_unique<LogHandler>(std::move(handler)); })) {
        return Result(detail::out_of_resources);
    }
    const std::lock_guard<std::mutex> lock(replacing);
    const Result result(aconn_set_log_handler(spare ? forward : nullptr, spare.get(), max_level));
    if (result) {
        spare.reset(std::exchange(current, spare.release()));
    }
    return result;
}

} // namespace aconn

#endif // AERON_CONNECTOR_LOG_HPP
