// Sends three messages and learns what became of each. It uses no exceptions.
#include <aeron_connector.hpp>
#include <iostream>

int main() {
    const auto config = R"({"channel": "aeron:ipc", "streamId": 1001, "launchEmbeddedDriver": true})";
    auto source = aconn::Source::open(config);
    auto sink = aconn::Sink::open(config);
    if (!source || !sink) {
        std::cerr << "error: " << (source ? sink.cause() : source.cause()) << '\n';
        return 1;
    }

    std::vector<std::future<aconn::Result>> outcomes;
    for (const auto order : {"buy 100", "sell 40", "sell 60"}) outcomes.push_back(sink->send(order));

    aconn::Result ending;
    for (const aconn::Event &event : source->events(std::chrono::seconds(10), ending)) {
        if (event.is_message()) std::cout << event.payload() << '\n';
        if (event.payload() == "sell 60") break;
    }
    if (!ending || !source->release()) return 1;

    for (auto &outcome : outcomes) {
        if (!outcome.get()) return 1;
    }
}
