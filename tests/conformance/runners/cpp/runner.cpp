// The conformance suite's runner for C++. ../../README.md has the protocol.
#include <aeron_connector.hpp>

#include <iostream>
#include <latch>
#include <map>
#include <sstream>

namespace {

// In the order of their numbers in the header.
const std::vector<std::string> kinds{"MESSAGE",     "SESSION_JOINED",  "SESSION_LEFT",    "GAP",
                                     "CAUGHT_UP",   "REPLAY_ENDED",    "DISCONNECTED",    "RECONNECTED",
                                     "FELL_BEHIND", "MESSAGE_SKIPPED", "ARCHIVE_CHANGED", "NEW_LEADER"};

struct Handle {
    // One caller at a time, except for receipts, metrics and the last error.
    std::mutex lock;
    std::optional<aconn::Source> source;
    std::optional<aconn::Sink> sink;
    bool has_thrown = false;
};

struct Thrown {};

struct Failure {
    std::string status, text;
};

struct Message {
    std::vector<std::byte> payload;
    std::optional<std::int64_t> value;
};

std::string name_of(std::int32_t status) { return aconn_status_name(status) + std::size("ACONN_") - 1; }

template <class... Words> std::string line_of(const Words &...words) {
    std::ostringstream line;
    ((line << ' ' << words), ...);
    return line.str().substr(1);
}

class Command {
public:
    int task = 0;
    std::string name;
    std::istringstream words;
    std::shared_ptr<Handle> handle, egress;

    void obey() {
        std::string answer;
        try {
            answer = "ok " + run();
        } catch (const Thrown &) {
            answer = "error THROWN";
        } catch (const Failure &failure) {
            answer = line_of("error", failure.status, failure.text);
        } catch (const aconn::Error &error) {
            answer = line_of("error", status_word(error.status()), error.what());
        } catch (const std::exception &error) {
            answer = line_of("error BUG", error.what());
        }
        std::replace(answer.begin(), answer.end(), '\n', ' ');
        // The program may end as soon as it has answered, and is then the handle's only owner.
        handle.reset();
        egress.reset();
        say(answer);
    }

private:
    template <class... Words> void say(const Words &...said) const {
        std::fputs((line_of(task, said...) + '\n').c_str(), stdout);
        std::fflush(stdout);
    }

    template <class T> T next() {
        T word{};
        words >> word;
        return word;
    }

    std::chrono::milliseconds next_timeout() { return std::chrono::milliseconds(next<std::int64_t>()); }

    std::vector<Message> next_messages() {
        std::vector<Message> messages;
        for (std::string word; words >> word;) {
            Message &message = messages.emplace_back();
            const std::size_t colon = word.find(':');
            for (std::size_t at = 0; at + 1 < std::min(colon, word.size()); at += 2) {
                message.payload.push_back(static_cast<std::byte>(std::stoi(word.substr(at, 2), nullptr, 16)));
            }
            if (colon != std::string::npos) message.value = std::stoll(word.substr(colon + 1));
        }
        return messages;
    }

    std::string status_word(std::int32_t status) const {
        const bool is_closed = handle->sink ? !handle->sink->is_open() : handle->source && !handle->source->is_open();
        return status == ACONN_INVALID_ARGUMENT && is_closed ? "CLOSED" : name_of(status);
    }

    std::int64_t check(aconn::Result result) const {
        if (result) return result.value();
        throw Failure{status_word(result.status()), handle->sink ? handle->sink->last_error() : handle->source->last_error()};
    }

    void note(const aconn::Event &event) const {
        std::string payload = event.bytes().empty() ? "-" : "";
        for (const std::byte byte : event.bytes()) {
            for (const int shift : {4, 0}) payload += "0123456789abcdef"[std::to_integer<int>(byte >> shift) & 15];
        }
        say("event", kinds.at(event.kind), payload, event.value, event.session_id, event.position, event.recording_id,
            event.stream_id, event.flags);
    }

    std::string run() {
        if (name == "metrics") return handle->sink ? metrics(handle->sink->metrics()) : metrics(handle->source->metrics());
        if (name == "send") return send();
        if (name == "offer" || name == "text" || name == "receipt") return offer();
        if (name == "await") {
            const auto receipt = next<std::int64_t>();
            check(handle->sink->await_receipt(receipt, next_timeout()));
            return "";
        }
        const std::lock_guard held(handle->lock);
        if (name == "source") {
            handle->source.emplace(next<std::string>());
        } else if (name == "sink") {
            handle->sink.emplace(next<std::string>());
        } else if (name == "cluster") {
            aconn::Cluster cluster(next<std::string>());
            handle->sink = std::move(cluster.ingress);
            egress->source = std::move(cluster.egress);
        } else if (name == "close") {
            check(handle->sink ? handle->sink->close() : handle->source->close());
        } else {
            return handle->sink ? write(*handle->sink) : read(*handle->source);
        }
        return "";
    }

    std::string read(aconn::Source &source) {
        std::string token;
        if (name == "start") {
            check(source.start_complete());
        } else if (name == "checkpoint") {
            check(handle->has_thrown ? source.checkpoint(token, 0) : source.checkpoint(token));
        } else if (name == "poll") {
            aconn::Result ending;
            for (const aconn::Event &event : source.events(next_timeout(), ending)) {
                note(event);
                handle->has_thrown = false;
                break;
            }
            check(ending);
        } else {
            const auto kind = next<std::string>();
            auto left = next<std::int64_t>();
            for (const aconn::Event &event : source) {
                note(event);
                left -= kinds.at(event.kind) == kind;
                handle->has_thrown = left == 0 && name == "throw";
                if (handle->has_thrown) throw Thrown{};
                if (left == 0) break;
            }
            // A failure here comes again with the next read.
            (void)source.release();
        }
        return token;
    }

    std::string write(aconn::Sink &sink) {
        if (name == "connected") {
            check(sink.await_connected(next_timeout()));
        } else if (name == "flush") {
            check(sink.flush(next_timeout()));
        } else if (name == "resume") {
            return sink.resume_value() ? line_of(*sink.resume_value()) : "none";
        } else if (name == "try") {
            check(sink.try_offer(next_messages().at(0).payload));
        } else if (name == "batch") {
            offer_batch(sink);
        } else {
            const std::vector<std::byte> payload = next_messages().at(0).payload;
            check(sink.claim(payload.size(), [&](std::span<std::byte> room) {
                std::copy(payload.begin(), payload.end(), room.begin());
                if (name == "abort") throw Thrown{};
            }));
        }
        return "";
    }

    std::string offer() {
        aconn::Sink &sink = *handle->sink;
        for (const auto &[payload, value] : next_messages()) {
            const std::lock_guard held(handle->lock);
            if (name == "text") {
                check(sink.offer(std::string(reinterpret_cast<const char *>(payload.data()), payload.size())));
            } else {
                check(value ? sink.offer_value(std::span(payload), *value) : sink.offer(std::span(payload)));
            }
            if (name == "receipt") return line_of(check(sink.receipt()));
        }
        return "";
    }

    void offer_batch(aconn::Sink &sink) {
        const std::vector<Message> messages = next_messages();
        std::vector<aconn::Message> batch;
        for (const auto &[payload, value] : messages) batch.emplace_back(payload, value.value_or(0));
        std::size_t accepted = 0;
        aconn::Result result;
        while (accepted < batch.size() && (result || result.should_retry())) {
            result = sink.offer_batch(std::span(batch).subspan(accepted));
            accepted += static_cast<std::size_t>(result.value());
            if (!result) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        say("accepted", accepted);
        check(result);
    }

    std::string send() {
        const std::vector<Message> messages = next_messages();
        const auto open = std::make_shared<std::latch>(static_cast<std::ptrdiff_t>(messages.size()));
        for (std::size_t index = 0; index < messages.size(); index++) {
            const auto complete = [this, index, open](aconn::Result outcome) {
                say("outcome", index, status_word(outcome.status()));
                open->count_down();
            };
            const auto &[payload, value] = messages[index];
            const std::lock_guard held(handle->lock);
            aconn::Sink &sink = *handle->sink;
            const aconn::Result offered = value ? sink.send_value(payload, *value, complete) : sink.send(payload, complete);
            if (!offered) complete(offered);
        }
        say("started");
        open->wait();
        return "";
    }

#define METRIC(name) #name "=" + std::to_string(all.name)

    static std::string metrics(const aconn_sink_metrics_t &all) {
        return line_of(METRIC(published_count), METRIC(dropped_count), METRIC(not_connected_retry_count),
                       METRIC(published_bytes), METRIC(back_pressure_count), METRIC(unconfirmed_bytes),
                       METRIC(reconnect_count), METRIC(repeat_count));
    }

    static std::string metrics(const aconn_source_metrics_t &all) {
        return line_of(METRIC(received_count), METRIC(received_bytes), METRIC(session_count), METRIC(gap_count),
                       METRIC(reconnect_count), METRIC(replayed_count), METRIC(lag_bytes), METRIC(state),
                       METRIC(invalid_utf8_count), METRIC(skipped_count), METRIC(unclean_count),
                       METRIC(fell_behind_count), METRIC(passed_over_count), METRIC(malformed_count));
    }
};

class Task {
public:
    /// It lasts until the process ends.
    Task() {
        std::thread([this] {
            for (;;) take()->obey();
        }).detach();
    }

    void give(std::unique_ptr<Command> command) {
        const std::lock_guard held(lock_);
        next_ = std::move(command);
        has_next_.notify_one();
    }

private:
    std::unique_ptr<Command> take() {
        std::unique_lock held(lock_);
        has_next_.wait(held, [this] { return next_ != nullptr; });
        return std::move(next_);
    }

    std::mutex lock_;
    std::condition_variable has_next_;
    std::unique_ptr<Command> next_;
};

} // namespace

int main() {
    std::map<int, Task *> tasks;
    std::map<int, std::shared_ptr<Handle>> handles;
    const auto next_handle = [&](std::istream &words) {
        int number = 0;
        words >> number;
        return handles.try_emplace(number, std::make_shared<Handle>()).first->second;
    };
    std::ios::sync_with_stdio(false);
    for (std::string line; std::getline(std::cin, line);) {
        auto command = std::make_unique<Command>();
        command->words.str(line);
        command->words >> command->task >> command->name;
        command->handle = next_handle(command->words);
        if (command->name == "cluster") command->egress = next_handle(command->words);
        Task *&task = tasks[command->task];
        if (task == nullptr) task = new Task;
        task->give(std::move(command));
    }
}
