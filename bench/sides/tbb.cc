// oneTBB's flow graph, with a serial node for a stream.
#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/version.h>

#include <tuple>

#include "side.h"
#include "stream_cases.h"

namespace se::bench {
namespace {

namespace flow = tbb::flow;

// Counts where the work runs, for wait_for_all takes part in it. One node runs
// at a time, so plain numbers do.
struct alignas(64) Tally {
  static inline thread_local bool is_waiting_thread = false;

  void Count() { ++(is_waiting_thread ? on_waiting_thread : on_workers); }

  uint64_t on_waiting_thread = 0;
  uint64_t on_workers = 0;
} tally;

template <Figures (*kSample)()>
Figures Tallied() {
  Tally::is_waiting_thread = true;
  Figures figures = kSample();
  figures["waiting_thread_percent"] =
      100.0 * tally.on_waiting_thread /
      static_cast<double>(tally.on_waiting_thread + tally.on_workers);
  return figures;
}

class Stream : public PlainBuffers {
 public:
  void Call() {
    node_.try_put({[](const Work&) {}, {}, nullptr});
  }
  void Wait() { graph_.wait_for_all(); }
  void Copy(const Buffer& to, const Buffer& from) {
    const auto copy = [](const Work& work) {
      std::memcpy(work.to.data(), work.from, work.to.size());
    };
    node_.try_put({copy, to, from.data()});
  }

 private:
  struct Work {
    void (*run)(const Work&);
    Buffer to;
    const char* from;
  };

  static flow::continue_msg Run(const Work& work) {
    work.run(work);
    tally.Count();
    return {};
  }

  flow::graph graph_;
  flow::function_node<Work> node_{graph_, flow::serial, Run};
};

// A graph has edges for events. A message goes round two nodes, so unlike the
// other sides this one enqueues nothing per hop.
Figures MessageHop() {
  using Node = flow::multifunction_node<int, std::tuple<int>>;
  const auto pass = [](int left, Node::output_ports_type& ports) {
    tally.Count();
    if (left > 1) std::get<0>(ports).try_put(left - 1);
  };
  flow::graph graph;
  Node ping(graph, flow::serial, pass);
  Node pong(graph, flow::serial, pass);
  flow::make_edge(flow::output_port<0>(ping), pong);
  flow::make_edge(flow::output_port<0>(pong), ping);
  return {{"ns", TimePerStep(kHops, [&] {
             ping.try_put(kHops);
             graph.wait_for_all();
           })}};
}

std::string Version() { return TBB_runtime_version(); }

}  // namespace

Side ThisSide() {
  return {
      .version = Version,
      .cases =
          {
              {"enqueue", Tallied<Enqueue<Stream>>},
              {"round_trip", Tallied<RoundTrip<Stream>>},
              {"round_trip_idle", Tallied<RoundTripIdle<Stream>>},
              {"event_hop", Tallied<MessageHop>},
              {"copy_4k", Tallied<Copy4k<Stream>>},
              {"copy_64m", Tallied<Copy64m<Stream>>},
          },
  };
}

}  // namespace se::bench
