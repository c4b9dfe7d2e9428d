// Sends three messages from a sink to a source, on a media driver inside this process.
#include <aeron_connector.hpp>
#include <iostream>

int main() try {
    const auto config = R"({"channel": "aeron:ipc", "streamId": 1001, "launchEmbeddedDriver": true})";
    aconn::Source source(config);
    aconn::Sink sink(config);

    for (const auto order : {"buy 100", "sell 40", "sell 60"}) {
        if (!sink.offer(order)) throw std::runtime_error(sink.last_error());
    }

    int received = 0;
    for (const aconn::Event &event : source) {
        if (!event.is_message()) continue;
        std::cout << event.payload() << '\n';
        if (++received == 3) break;
    }

    // The last event counts as unread until it is released, and the sink's close waits for that.
    return source.release() && sink.close() ? 0 : 1;
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
