// aeron-connector for C++17 and later, header-only. SPDX-License-Identifier: MIT OR Apache-2.0
//
// Constructors, and loops over a source, throw aconn::Error, and each has a form that does not. Every other call returns
// its status as a value. The rules of aeron_connector.h on threads and lent memory apply. A closed or moved-from handle
// answers ACONN_INVALID_ARGUMENT.

#ifndef AERON_CONNECTOR_HPP
#define AERON_CONNECTOR_HPP

#include "aeron_connector/cluster.hpp"
#include "aeron_connector/log.hpp"
#include "aeron_connector/sink.hpp"
#include "aeron_connector/source.hpp"

#endif // AERON_CONNECTOR_HPP
