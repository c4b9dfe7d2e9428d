<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>aeron-connector</groupId>
    <artifactId>aconn-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>aconn</artifactId>
  <description>Aeron sources and sinks for Java, with the native library inside</description>
  <licenses>
    <license>
      <name>MIT OR Apache-2.0</name>
    </license>
  </licenses>

  <properties>
    <!-- With one carrier, a call that keeps it stops every other virtual thread. Only Agrona needs the opening. -->
    <test.options>
      -Djdk.virtualThreadScheduler.maxPoolSize=1 --add-opens=java.base/jdk.internal.misc=ALL-UNNAMED
    </test.options>
  </properties>

  <dependencies>
    <!-- For DirectHandler and DirectSink. Programs that use those have their own. -->
    <dependency>
      <groupId>org.agrona</groupId>
      <artifactId>agrona</artifactId>
      <version>2.4.1</version>
      <scope>provided</scope>
    </dependency>
    <!-- For aconn.junit. Users' tests have their own. -->
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter-api</artifactId>
      <version>5.14.5</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource>
        <directory>src/main/resources</directory>
      </resource>
      <resource>
        <directory>${aconn.native}</directory>
        <targetPath>aconn/native/${os.name}-${os.arch}</targetPath>
        <includes>
          <include>libaeron_connector.so</include>
        </includes>
      </resource>
      <!-- scripts/fetch-jar.sh leaves Aeron's jar there, with its notice. -->
      <resource>
        <directory>${aconn.root}/target/aeron-jar</directory>
        <targetPath>aconn/aeron</targetPath>
      </resource>
    </resources>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <executions>
          <execution>
            <id>panama</id>
            <goals>
              <goal>compile</goal>
            </goals>
            <configuration>
              <release>22</release>
              <compileSourceRoots>
                <compileSourceRoot>${project.basedir}/src/main/java22</compileSourceRoot>
              </compileSourceRoots>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <configuration>
          <archive>
            <manifestEntries>
              <Automatic-Module-Name>aconn</Automatic-Module-Name>
            </manifestEntries>
          </archive>
        </configuration>
        <executions>
          <!-- The plugin's tests use the same fixtures. -->
          <execution>
            <goals>
              <goal>test-jar</goal>
            </goals>
            <configuration>
              <includes>
                <include>aconn/testing/**</include>
              </includes>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <executions>
          <execution>
            <id>default-test</id>
            <configuration>
              <argLine>${test.options} --enable-native-access=ALL-UNNAMED</argLine>
              <reportNameSuffix>panama</reportNameSuffix>
            </configuration>
          </execution>
          <execution>
            <id>jni-17</id>
            <goals>
              <goal>test</goal>
            </goals>
            <configuration>
              <jvm>${env.JAVA17_HOME}/bin/java</jvm>
              <argLine>${test.options}</argLine>
              <reportNameSuffix>jni-17</reportNameSuffix>
            </configuration>
          </execution>
          <execution>
            <id>jni-21</id>
            <goals>
              <goal>test</goal>
            </goals>
            <configuration>
              <jvm>${env.JAVA21_HOME}/bin/java</jvm>
              <argLine>${test.options} -Xcheck:jni</argLine>
              <reportNameSuffix>jni-21</reportNameSuffix>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
