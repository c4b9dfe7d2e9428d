// Sends three messages from a sink to a source, on a media driver inside this process.
#include <aeron_connector.hpp>
#include <iostream>

int main() try {
    using namespace std::chrono_literals;
    const auto config = R"({"channel": "aeron:ipc", "streamId": 1001, "launchEmbeddedDriver": true})";
    aconn::Source source(config);
    aconn::Sink sink(config);

    for (const auto order : {"buy 100", "sell 40", "sell 60"}) {
        if (!sink.offer(order)) throw std::runtime_error(sink.last_error());
    }

    for (int received = 0; received < 3;) {
        if (!source.wait(10s)) throw std::runtime_error(source.last_error());
        for (const aconn::Event &event : source.poll()) {
            if (!event.is_message()) continue;
            std::cout << event.payload() << '\n';
            received++;
        }
    }

    // A batch counts as unread until it is given back, and the sink's close waits for it.
    return source.release() && sink.close() ? 0 : 1;
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
