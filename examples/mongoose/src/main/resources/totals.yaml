services:
  - name: totals-state
    service: !!aconn.mongoose.StateFile { path: totals.state }
eventFeeds:
  - name: trades
    broadcast: true
    instance: !!aconn.mongoose.AeronArchiveEventSource
      streamId: 1001
      mode: CATCH_UP
      recordings: ALL
      deliver: RECORDED
      stateStore: totals-state
eventSinks:
  - name: totals
    instance: !!aconn.mongoose.AeronMessageSink
      streamId: 1002
      record: true
      producerId: totals
eventHandlers:
  - agentName: processor-agent
    idleStrategy: !!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 1 ]
    eventHandlers:
      adder: { customHandler: !!example.Totals {} }
