package io.aeron.archive;

import java.io.FileDescriptor;
import java.io.IOException;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import org.agrona.BufferUtil;
import org.agrona.LangUtil;

/**
 * The system calls that sleeping needs. Java has no API for Unix datagram sockets, so these are the native methods
 * behind its channels. With a JDK that lacks one, the first use of this class throws a {@link LinkageError}.
 */
final class AconnKernel {
    private static final String DATAGRAMS = "sun.nio.ch.DatagramChannelImpl";
    private static final String EPOLL = "sun.nio.ch.EPoll";

    private static final MethodHandle SEND =
            find(DATAGRAMS, "send0", FileDescriptor.class, long.class, int.class, long.class, int.class);
    private static final MethodHandle RECEIVE =
            find(DATAGRAMS, "receive0", FileDescriptor.class, long.class, int.class, long.class, boolean.class);
    private static final MethodHandle CREATE = find(EPOLL, "create");
    private static final MethodHandle CONTROL = find(EPOLL, "ctl", int.class, int.class, int.class, int.class);
    private static final MethodHandle WAIT = find(EPOLL, "wait", int.class, long.class, int.class, int.class);

    private static final int EPOLL_CTL_ADD = 1;
    private static final int EPOLLIN = 1;
    private static final int EPOLLET = 1 << 31;

    private AconnKernel() {}

    private static MethodHandle find(String className, String name, Class<?>... parameters) {
        try {
            Method method = Class.forName(className).getDeclaredMethod(name, parameters);
            method.setAccessible(true);
            return MethodHandles.lookup().unreflect(method);
        } catch (ReflectiveOperationException error) {
            throw new LinkageError(className + "." + name, error);
        }
    }

    /** False if nobody has the address, or its queue is full. Both buffers are direct, and are used whole. */
    static boolean send(FileDescriptor socket, ByteBuffer datagram, ByteBuffer address) {
        try {
            long from = BufferUtil.address(datagram);
            long to = BufferUtil.address(address);
            return (int) SEND.invokeExact(socket, from, datagram.capacity(), to, address.capacity()) > 0;
        } catch (IOException error) {
            return false;
        } catch (Throwable error) {
            LangUtil.rethrowUnchecked(error);
            return false;
        }
    }

    /** Throws a datagram away. False if there was none. {@code scratch} is direct, and takes the sender's address. */
    static boolean discard(FileDescriptor socket, ByteBuffer scratch) {
        try {
            long address = BufferUtil.address(scratch);
            return (int) RECEIVE.invokeExact(socket, address, 1, address, false) >= 0;
        } catch (Throwable error) {
            LangUtil.rethrowUnchecked(error);
            return false;
        }
    }

    /** Descriptors that one thread sleeps on. It lasts as long as the process. */
    static final class Poller {
        private final ByteBuffer event = ByteBuffer.allocateDirect(16);
        private final int number;

        Poller() {
            try {
                number = (int) CREATE.invokeExact();
            } catch (Throwable error) {
                throw new LinkageError("epoll_create", error);
            }
        }

        /** A sleep ends while the descriptor can be read. */
        void add(int descriptor) {
            add(descriptor, EPOLLIN);
        }

        /** A sleep ends once for each arrival. */
        void addArrivals(int descriptor) {
            add(descriptor, EPOLLIN | EPOLLET);
        }

        private void add(int descriptor, int events) {
            try {
                int errno = (int) CONTROL.invokeExact(number, EPOLL_CTL_ADD, descriptor, events);
                if (errno != 0) {
                    throw new IOException("errno " + errno);
                }
            } catch (Throwable error) {
                throw new LinkageError("epoll_ctl", error);
            }
        }

        /** False if the time ran out. */
        boolean sleep(int millis) {
            try {
                return (int) WAIT.invokeExact(number, BufferUtil.address(event), 1, millis) != 0;
            } catch (Throwable error) {
                LangUtil.rethrowUnchecked(error);
                return false;
            }
        }
    }
}
