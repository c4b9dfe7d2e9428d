<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>aeron-connector</groupId>
    <artifactId>aconn-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>aconn-mongoose</artifactId>
  <description>An Aeron feed and sink for Mongoose. They extend classes of Mongoose, which is AGPL-3.0-only.</description>

  <properties>
    <maven.compiler.release>21</maven.compiler.release>
  </properties>

  <dependencies>
    <dependency>
      <groupId>aeron-connector</groupId>
      <artifactId>aconn</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>com.telamin</groupId>
      <artifactId>mongoose</artifactId>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>aeron-connector</groupId>
      <artifactId>aconn</artifactId>
      <version>${project.version}</version>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <executions>
          <!-- A test runs the example's recipe. -->
          <execution>
            <id>default-testCompile</id>
            <configuration>
              <compileSourceRoots>
                <compileSourceRoot>${project.basedir}/src/test/java</compileSourceRoot>
                <compileSourceRoot>${aconn.root}/examples/mongoose/src/main/java</compileSourceRoot>
              </compileSourceRoots>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <!-- Mongoose's jars, for the conformance suite's runner. -->
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <executions>
          <execution>
            <phase>package</phase>
            <goals>
              <goal>build-classpath</goal>
            </goals>
            <configuration>
              <includeScope>provided</includeScope>
              <outputFile>${project.build.directory}/classpath</outputFile>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <!-- Mongoose 1.0.6 boots on no other JDK. -->
          <jvm>${env.JAVA21_HOME}/bin/java</jvm>
          <argLine>--add-opens java.base/jdk.internal.misc=ALL-UNNAMED</argLine>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
