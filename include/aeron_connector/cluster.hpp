// A session with an Aeron Cluster. SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef AERON_CONNECTOR_CLUSTER_HPP
#define AERON_CONNECTOR_CLUSTER_HPP

#include "sink.hpp"
#include "source.hpp"

#include <optional>
#include <string>
#include <vector>

namespace aconn {

/// A session with an Aeron Cluster. Either handle may be moved out, and the session ends when both are closed.
class Cluster {
public:
    /// `batch_capacity` is the most events that one poll returns.
    explicit Cluster(const std::string &config_json, std::uint32_t batch_capacity = 64)
        : Cluster(open(config_json, batch_capacity).or_throw()) {}

    /// As the constructor, but it does not throw.
    static Opened<Cluster> open(std::string_view config_json, std::uint32_t batch_capacity = 64) noexcept {
        return {std::in_place, [&](detail::Creation &creation) -> std::optional<Cluster> {
                    std::vector<Event> events = Source::room_for(batch_capacity, creation);
                    aconn_sink_t *sink = nullptr;
                    aconn_source_t *source = nullptr;
                    if (!creation.call(aconn_cluster_connect, config_json, &sink, &source)) {
                        return std::nullopt;
                    }
                    return Cluster(sink, source, std::move(events));
                }};
    }

    /// Sends to the service. The cluster acknowledges nothing.
    Sink ingress;
    /// Reads its replies.
    Source egress;

private:
    Cluster(aconn_sink_t *sink, aconn_source_t *source, std::vector<Event> &&events) noexcept
        : ingress(std::in_place, sink), egress(std::move(events), source) {}
};

} // namespace aconn

#endif // AERON_CONNECTOR_CLUSTER_HPP
