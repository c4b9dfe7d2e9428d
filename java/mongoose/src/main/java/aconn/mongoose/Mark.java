package aconn.mongoose;

/** A feed's token after one batch. Tokens cannot be compared, so the feed numbers its marks from 1. */
record Mark(String token, long number) {}
