package aconn;

/** Lets the library copy a sink's payloads straight from the caller's memory, with no copy in between. */
interface InPlace {
    /** Whether {@link #tryOffer} can now send from the start of this {@code byte[]} or {@code ByteBuffer}. */
    boolean accepts(Object payload);

    /** Calls aconn_sink_try_offer with the payload last accepted. The caller has checked the length. */
    long tryOffer(long sink, int length);
}
