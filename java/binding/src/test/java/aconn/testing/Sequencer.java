package aconn.testing;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** A sequencer of one member, as {@code aconn sequencer} runs it. */
public final class Sequencer implements AutoCloseable {
    private final Process process;

    /** The value of the key {@code sequencer}. */
    public final String members;

    public Sequencer(Site site) throws IOException {
        Path directory = Files.createDirectory(Path.of(site.aeronDirectory()).resolveSibling("sequencer"));
        process = new ProcessBuilder(Site.ROOT.resolve("tests/sequencer/member.sh").toString(), directory.toString())
                .redirectError(directory.resolve("member.log").toFile())
                .start();
        members = process.inputReader().readLine();
    }

    @Override
    public void close() {
        process.destroy();
        process.onExit().join();
    }
}
