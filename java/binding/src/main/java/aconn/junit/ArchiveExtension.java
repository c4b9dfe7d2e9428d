package aconn.junit;

import aconn.PrivateArchive;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ExtensionContext.Namespace;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolver;

/**
 * Gives a {@link PrivateArchive} to each test that has a parameter of that type, and closes it afterwards, whether or
 * not the test passed. If a {@code @BeforeAll} method or the constructor asks for one, all the class's tests share it.
 */
public final class ArchiveExtension implements ParameterResolver, AfterEachCallback, AfterAllCallback {
    private static final Namespace NAMESPACE = Namespace.create(ArchiveExtension.class);

    /** JUnit calls this. */
    public ArchiveExtension() {}

    @Override
    public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
        return parameter.getParameter().getType() == PrivateArchive.class;
    }

    @Override
    public Object resolveParameter(ParameterContext parameter, ExtensionContext context) {
        return context.getStore(NAMESPACE).getOrComputeIfAbsent(PrivateArchive.class, type -> PrivateArchive.start());
    }

    @Override
    public void afterEach(ExtensionContext context) {
        close(context);
    }

    @Override
    public void afterAll(ExtensionContext context) {
        close(context);
    }

    /** A store removes only its own value, and never that of an enclosing class. */
    private static void close(ExtensionContext context) {
        PrivateArchive archive = context.getStore(NAMESPACE).remove(PrivateArchive.class, PrivateArchive.class);
        if (archive != null) {
            archive.close();
        }
    }
}
