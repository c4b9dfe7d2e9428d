<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>aeron-connector</groupId>
    <artifactId>aconn-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>aconn-benchmarks</artifactId>
  <description>The Java side of scripts/bench.sh</description>

  <properties>
    <maven.install.skip>true</maven.install.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>aeron-connector</groupId>
      <artifactId>aconn-mongoose</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>com.telamin</groupId>
      <artifactId>mongoose</artifactId>
    </dependency>
    <dependency>
      <groupId>io.aeron</groupId>
      <artifactId>aeron-all</artifactId>
      <version>1.49.3</version>
    </dependency>
    <dependency>
      <groupId>uk.co.real-logic</groupId>
      <artifactId>sbe-tool</artifactId>
      <version>1.38.1</version>
      <exclusions>
        <!-- aeron-all has its own copy. -->
        <exclusion>
          <groupId>org.agrona</groupId>
          <artifactId>agrona</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <executions>
          <execution>
            <phase>package</phase>
            <goals>
              <goal>build-classpath</goal>
            </goals>
            <configuration>
              <includeScope>runtime</includeScope>
              <outputFile>${project.build.directory}/classpath</outputFile>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
