eventFeeds:
  - name: in
    agentName: feed-agent
    idleStrategy: !!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 1 ]
    broadcast: true
    instance: !!aconn.mongoose.AeronArchiveEventSource
      channel: aeron:ipc
      streamId: 1001
      launchEmbeddedDriver: true
eventSinks:
  - name: out
    instance: !!aconn.mongoose.AeronMessageSink
      channel: aeron:ipc
      streamId: 1002
      launchEmbeddedDriver: true
eventHandlers:
  - agentName: processor-agent
    eventHandlers:
      shout: { customHandler: !!example.Shout {} }
