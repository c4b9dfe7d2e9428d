// Reading a stream. SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef AERON_CONNECTOR_SOURCE_HPP
#define AERON_CONNECTOR_SOURCE_HPP

#include "handle.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <string>
#include <vector>

namespace aconn {

class Cluster;

/// Reads a stream, live or from the Archive. Move-only.
///
/// It is an input range of its events, which waits for each. A loop over it ends after REPLAY_ENDED, and throws Error if
/// the source fails. The range takes one event at a time, so a loop that is left early has taken only those it was given.
class Source : public detail::Handle<aconn_source_t, aconn_source_metrics_t, aconn_source_metrics,
                                     aconn_source_last_error, aconn_source_close> {
public:
    /// `batch_capacity` is the most events that one poll returns.
    explicit Source(const std::string &config_json, std::uint32_t batch_capacity = 64)
        : Source(open(config_json, batch_capacity).or_throw()) {}

    /// As the constructor, but it does not throw.
    static Opened<Source> open(std::string_view config_json, std::uint32_t batch_capacity = 64) noexcept {
        return {std::in_place, [&](detail::Creation &creation) -> std::optional<Source> {
                    std::vector<Event> events = room_for(batch_capacity, creation);
                    aconn_source_t *native = nullptr;
                    if (!creation.call(aconn_source_create, config_json, &native)) {
                        return std::nullopt;
                    }
                    return Source(std::move(events), native);
                }};
    }

    Result start_complete() noexcept { return Result(aconn_source_start_complete(native_handle())); }

    /// Takes back the last batch and returns the next, which may be empty. Never waits or allocates.
    Batch poll() noexcept { return poll_at_most(events_.size()); }

    /// Takes back the last batch, and waits until poll has an event.
    Result wait(Timeout timeout) noexcept { return Result(aconn_source_wait(native_handle(), timeout.nanos())); }

    /// The value is a descriptor that is readable until a poll finds nothing. The source owns it.
    Result fd() noexcept { return Result(aconn_source_fd(native_handle())); }

    /// Only takes back the last batch, so that it counts as read.
    Result release() noexcept { return Result(aconn_source_poll(native_handle(), nullptr, 0)); }

    /// Sets `token` to the checkpoint that follows the first `done` events of the last poll, or by default all of them.
    /// It is for the key `checkpoint`. A failure leaves it as it was. It allocates only if `token` has to grow.
    /// In a loop over the source, each event is a poll of its own.
    Result checkpoint(std::string &token, std::size_t done = all) {
        char text[ACONN_CHECKPOINT_MAX];
        const Result length = checkpoint(text, sizeof text, done);
        if (length) {
            token.assign(text, static_cast<std::size_t>(length.value()));
        }
        return length;
    }

    /// Writes that token to `text`, terminated. The value is its length. ACONN_CHECKPOINT_MAX is always enough room.
    Result checkpoint(char *text, std::size_t capacity, std::size_t done = all) noexcept {
        const auto most = static_cast<std::uint32_t>(std::min(done, events_.size()));
        return Result(aconn_source_checkpoint(native_handle(), most, text, capacity));
    }

    /// Comparing it with the end waits for an event, and dereferencing it takes that event. With `Throws`, a failure of
    /// the source is an Error.
    template <bool Throws> class Iterator {
    public:
        using iterator_category = std::input_iterator_tag;
        using value_type = Event;
        using difference_type = std::ptrdiff_t;
        using pointer = const Event *;
        using reference = const Event &;

        /// The end.
        Iterator() noexcept = default;

        const Event &operator*() const noexcept(!Throws) {
            if (!is_at_end() && source_->cursor_ == Cursor::found) {
                static_cast<void>(source_->poll_at_most(1));
                source_->cursor_ = Cursor::given;
            }
            return source_->events_.front();
        }

        const Event *operator->() const noexcept(!Throws) { return &**this; }

        /// It leaves the wait for the next event until that is wanted, so std::views::take takes none too many.
        Iterator &operator++() noexcept(!Throws) {
            static_cast<void>(**this);
            source_->cursor_ = Cursor::due;
            return *this;
        }

        /// For `*iterator++`.
        const Event *operator++(int) noexcept(!Throws) {
            const Event *event = &**this;
            ++*this;
            return event;
        }

        bool operator==(const Iterator &other) const noexcept(!Throws) { return is_at_end() == other.is_at_end(); }
        bool operator!=(const Iterator &other) const noexcept(!Throws) { return !(*this == other); }

    private:
        friend class Source;

        Iterator(Source &source, Timeout timeout, Result *ending) noexcept
            : source_(&source), timeout_(timeout), ending_(ending) {
            source.cursor_ = Cursor::due;
        }

        bool is_at_end() const noexcept(!Throws) {
            if (source_ != nullptr && source_->cursor_ == Cursor::due) {
                find_next();
            }
            return source_ == nullptr || source_->cursor_ == Cursor::over;
        }

        void find_next() const noexcept(!Throws) {
            const bool has_ended = source_->has_replay_ended_ && source_->is_open();
            const Result waited = has_ended ? source_->release() : source_->wait(timeout_);
            source_->cursor_ = waited && !has_ended ? Cursor::found : Cursor::over;
            if constexpr (!Throws) {
                *ending_ = waited;
            } else if (!waited && waited.status() != ACONN_TIMED_OUT) {
                detail::fail(waited.status(), source_->last_error().c_str());
            }
        }

        Source *source_ = nullptr;
        Timeout timeout_ = std::chrono::nanoseconds::zero();
        Result *ending_ = nullptr;
    };

    /// What `events` gives.
    template <bool Throws> class [[nodiscard]] Events {
    public:
        Iterator<Throws> begin() const noexcept { return {*source_, timeout_, ending_}; }
        Iterator<Throws> end() const noexcept { return {}; }

    private:
        friend class Source;
        Events(Source &source, Timeout timeout, Result *ending) noexcept
            : source_(&source), timeout_(timeout), ending_(ending) {}

        Source *source_;
        Timeout timeout_;
        Result *ending_;
    };

    Iterator<true> begin() noexcept { return {*this, std::chrono::nanoseconds::max(), nullptr}; }
    Iterator<true> end() noexcept { return {}; }

    /// As the source's own range, but it also ends when no event has come for `timeout`.
    Events<true> events(Timeout timeout) & noexcept { return {*this, timeout, nullptr}; }

    /// The same, but it does not throw. After the loop, `ending` is ACONN_TIMED_OUT, a failure, or else success.
    Events<false> events(Timeout timeout, Result &ending) & noexcept { return {*this, timeout, &ending}; }

private:
    friend class Cluster;
    static constexpr std::size_t all = std::numeric_limits<std::size_t>::max();

    /// Where a loop stands with its current event. It is kept here, since algorithms copy their iterators.
    enum class Cursor { due, found, given, over };

    Source(std::vector<Event> &&events, aconn_source_t *native) noexcept : Handle(native), events_(std::move(events)) {}

    static std::vector<Event> room_for(std::uint32_t batch_capacity, detail::Creation &creation) {
        if (batch_capacity == 0) {
            creation.refuse(ACONN_INVALID_ARGUMENT, "batch_capacity is 0: a poll needs room for at least one event");
        }
        return std::vector<Event>(batch_capacity);
    }

    Batch poll_at_most(std::size_t capacity) noexcept {
        const Result count(aconn_source_poll(native_handle(), events_.data(), static_cast<std::uint32_t>(capacity)));
        const Batch batch(events_.data(), count);
        if (!batch.empty() && batch[batch.size() - 1].kind == ACONN_EVENT_REPLAY_ENDED) {
            has_replay_ended_ = true;
        }
        return batch;
    }

    std::vector<Event> events_;
    Cursor cursor_ = Cursor::due;
    bool has_replay_ended_ = false;
};

} // namespace aconn

#endif // AERON_CONNECTOR_SOURCE_HPP
