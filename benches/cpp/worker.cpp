// C++'s sends against its plain offers. It reads one run per line, as the native worker does, and prints its rate.
#include <aeron_connector.hpp>

#include <cstring>
#include <deque>
#include <iostream>
#include <sstream>

namespace {

using Clock = std::chrono::steady_clock;
constexpr std::uint64_t in_flight = 1000;
constexpr std::chrono::seconds patience(30);

void require(bool condition, const char *failure) {
    if (condition) return;
    std::cerr << failure << '\n';
    std::_Exit(1);
}

void require(aconn::Result result) {
    if (!result) require(false, result.name());
}

/// Numbered payloads, until the time is up.
struct Messages {
    std::string payload;
    Clock::time_point end;
    std::uint64_t count = 0;

    bool next() {
        if (count % 256 == 0 && Clock::now() > end) return false;
        std::memcpy(payload.data(), &count, sizeof count);
        count++;
        return true;
    }
};

void offer(aconn::Sink &sink, Messages &messages) {
    while (messages.next()) require(sink.offer(messages.payload));
}

void send_with_futures(aconn::Sink &sink, Messages &messages) {
    std::deque<std::future<aconn::Result>> open;
    while (messages.next()) {
        open.push_back(sink.send(messages.payload));
        if (open.size() == in_flight) {
            require(open.front().get());
            open.pop_front();
        }
    }
    for (auto &future : open) require(future.get());
}

void send_with_callbacks(aconn::Sink &sink, Messages &messages) {
    alignas(128) std::atomic<std::uint64_t> completed = 0;
    alignas(128) std::uint64_t seen = 0;
    const auto count = [&completed](aconn::Result outcome) {
        require(outcome);
        completed.store(completed.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    };
    const auto await_at_most = [&](std::uint64_t open) {
        while (messages.count - seen > open && messages.count - (seen = completed) > open) std::this_thread::yield();
    };
    while (messages.next()) {
        require(sink.send(messages.payload, count));
        await_at_most(in_flight - 1);
    }
    await_at_most(0);
}

/// Returns how many messages it has read, in their order.
std::uint64_t read(aconn::Source &source, const std::atomic<bool> &should_stop) {
    std::uint64_t count = 0;
    while (!should_stop) {
        const aconn::Batch batch = source.poll();
        require(batch.result());
        if (batch.empty()) std::this_thread::yield();
        for (const aconn::Event &event : batch) {
            if (!event.is_message()) continue;
            require(std::memcmp(event.data, &count, sizeof count) == 0, "messages were lost or out of order");
            count++;
        }
    }
    return count;
}

} // namespace

int main(int argc, char **argv) {
    require(argc == 2, "usage: cpp-worker AERON_DIR");
    for (std::string line; std::getline(std::cin, line);) {
        std::string subject, kind, stream_id, channel;
        std::size_t size = 0, millis = 0;
        std::istringstream(line) >> subject >> kind >> size >> millis >> stream_id >> channel;
        const std::string keys = R"({"aeronDirectoryName": ")" + std::string(argv[1]) + R"(", "channel": ")" + channel +
                                 R"(", "streamId": )" + stream_id;
        aconn::Source source(keys + R"(, "binaryMode": true, "fragmentLimit": 256})", 256);
        aconn::Sink sink(keys + "}");
        require(sink.await_connected(patience));
        alignas(128) std::atomic<bool> should_stop = false;
        auto reader = std::async(std::launch::async, read, std::ref(source), std::cref(should_stop));

        const auto began = Clock::now();
        alignas(128) Messages messages{std::string(size, 'x'), began + std::chrono::milliseconds(millis)};
        (subject == "aconn-offer" ? offer : subject == "aconn-send" ? send_with_callbacks : send_with_futures)(sink, messages);
        require(sink.flush(patience));
        const std::chrono::duration<double> elapsed = Clock::now() - began;
        should_stop = true;
        require(reader.get() == messages.count, "messages were lost");
        std::cout << R"({"rate": )" << static_cast<std::uint64_t>(messages.count / elapsed.count()) << '}' << std::endl;
    }
}
