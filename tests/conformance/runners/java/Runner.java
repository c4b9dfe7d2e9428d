import aconn.Library;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;

/** {@code Runner BACKEND} runs each task's commands on a thread. Where the JDK has them, every other one is virtual. */
public final class Runner {
    private static final Map<Integer, Runner> TASKS = new ConcurrentHashMap<>();

    private final int number;
    private final BlockingQueue<List<String>> inbox = new LinkedBlockingQueue<>();
    private final Commands commands = new Commands(this::say);

    /** This runner's monitor guards it. It is null between commands. */
    private Thread busy;

    private Runner(int number) {
        this.number = number;
    }

    public static void main(String[] arguments) throws IOException, ReflectiveOperationException {
        if (!Library.backend().equals(arguments[0])) {
            throw new IllegalStateException("this JDK calls the library by " + Library.backend());
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            List<String> words = List.of(line.split(" "));
            int number = Integer.parseInt(words.get(0));
            if (!TASKS.containsKey(number)) {
                TASKS.put(number, new Runner(number));
                TASKS.get(number).start();
            }
            TASKS.get(number).inbox.add(words.subList(1, words.size()));
        }
    }

    private void start() throws ReflectiveOperationException {
        Runnable work = this::work;
        if (Runtime.version().feature() >= 21 && number % 2 == 1) {
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, work);
        } else {
            Thread thread = new Thread(work);
            thread.setDaemon(true);
            thread.start();
        }
    }

    private void work() {
        try {
            while (true) {
                List<String> words = inbox.take();
                setBusy(Thread.currentThread());
                String answer = answer(words);
                setBusy(null);
                Thread.interrupted();
                say(answer);
            }
        } catch (InterruptedException e) {
            throw new IllegalStateException("only a command is ever interrupted", e);
        }
    }

    private synchronized void setBusy(Thread thread) {
        busy = thread;
    }

    private synchronized void cancel() {
        if (busy != null) {
            busy.interrupt();
        }
    }

    private String answer(List<String> words) {
        try {
            if (words.get(0).equals("cancel")) {
                TASKS.getOrDefault(Integer.parseInt(words.get(1)), new Runner(-1)).cancel();
                return "ok";
            }
            return commands.run(words.get(0), words.subList(1, words.size()));
        } catch (InterruptedException | ReflectiveOperationException | RuntimeException | Error e) {
            return "error " + Commands.statusOf(e) + " " + e;
        }
    }

    private void say(String text) {
        byte[] line = (number + " " + text.replace('\n', ' ') + "\n").getBytes(StandardCharsets.UTF_8);
        System.out.write(line, 0, line.length);
        System.out.flush();
    }
}
