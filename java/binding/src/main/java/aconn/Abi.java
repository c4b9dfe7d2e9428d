package aconn;

/** The numbers of aeron_connector.h. A test compiles each against the header. */
final class Abi {
    static final int ABI_MAJOR = 1;
    static final int ABI_MINOR = 2;

    static final int CHECKPOINT_MAX = 16384;

    static final int LOG_ERROR = 1;
    static final int LOG_WARN = 2;
    static final int LOG_INFO = 3;

    static final int FLAG_REPLAYED = 1;
    static final int FLAG_INVALID_UTF8 = 2;
    static final int FLAG_UNCLEAN = 4;
    static final int FLAG_BATCH_SUSPECT = 8;

    private Abi() {}

    /** The size of aconn_event_t, and its fields' offsets. */
    static final class EventLayout {
        static final int SIZE = 64;
        static final int DATA = 0;
        static final int LENGTH = 8;
        static final int KIND = 12;
        static final int POSITION = 16;
        static final int RECORDING_ID = 24;
        static final int VALUE = 32;
        static final int SESSION_ID = 40;
        static final int STREAM_ID = 44;
        static final int FLAGS = 48;

        private EventLayout() {}
    }

    /** The size of aconn_buffer_t, and its fields' offsets. */
    static final class BufferLayout {
        static final int SIZE = 24;
        static final int DATA = 0;
        static final int LENGTH = 8;
        static final int VALUE = 16;

        private BufferLayout() {}
    }
}
